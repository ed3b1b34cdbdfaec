"""What a venue package implements, the records that it returns, and the helpers that it parses with."""
