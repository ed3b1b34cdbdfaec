"""Reads pools from an EVM chain. It needs the `pools` extra, and only a strategy that declares a pool imports it."""
