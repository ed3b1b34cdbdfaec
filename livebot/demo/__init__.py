"""`livebot demo`: the real daemon, in a process of its own, against the simulator."""
