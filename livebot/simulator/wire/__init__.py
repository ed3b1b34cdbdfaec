"""What travels between a client and any venue: messages, socket connections and rate limits."""
