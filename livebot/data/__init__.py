"""Market data files. `dataset` holds the types and needs only numpy; the other modules load Polars."""
