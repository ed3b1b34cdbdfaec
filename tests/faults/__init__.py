"""The deterministic fault simulation. `python -m tests.faults --help` runs and replays seeds."""
