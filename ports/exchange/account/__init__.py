"""The account on any venue: orders, fills, positions and the private stream."""
