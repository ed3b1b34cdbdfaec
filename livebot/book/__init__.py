"""A runner's orders, positions, levels and bar history. No I/O and no clock."""
