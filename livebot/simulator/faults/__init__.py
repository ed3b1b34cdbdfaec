"""Fault injection, scripted and random."""
