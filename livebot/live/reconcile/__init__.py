"""Reads the whole account at intervals, and has each runner check itself against it."""
