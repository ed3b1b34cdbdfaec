"""What a runner knows, and how commands, fills and order reports change that. It does no I/O and reads no clock."""
