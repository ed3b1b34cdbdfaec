"""`livebot drill`: the smallest allowed size through every operation that the bot relies on."""
