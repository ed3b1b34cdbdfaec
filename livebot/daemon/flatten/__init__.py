"""`livebot flatten`, which must work whether or not the daemon runs."""
