"""Everything that touches the outside world. Nothing here knows of strategies."""
