"""The confined process that runs strategy code, and the ways to talk to it."""
