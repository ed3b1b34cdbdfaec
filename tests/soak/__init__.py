"""Soaks of the real `livebot run` process against the simulator on loopback."""
