"""Watches over all runners: the daily loss limit, conditions that last, and health."""
