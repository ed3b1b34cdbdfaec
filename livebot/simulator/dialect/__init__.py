"""What the dialects share: routing, parameters, error tables, batches, paging and streams."""
