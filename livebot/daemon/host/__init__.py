"""What the operating system does to the process: signals, freezes and blocked output."""
