"""The long-running process: wiring, life cycle and control."""
