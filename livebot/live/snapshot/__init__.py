"""The recovery state: what is saved, and when."""
