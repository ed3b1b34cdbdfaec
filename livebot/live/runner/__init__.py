"""One symbol and direction: the runner, its sync lock, and the parts of it that wait for the strategy or the venue."""
