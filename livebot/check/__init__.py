"""`livebot check`: finds what would otherwise cost money later."""
