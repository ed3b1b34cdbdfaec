"""The bundled strategies. A config names one with `strategy.builtin`."""
