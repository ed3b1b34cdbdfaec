"""Compares the desired book with the orders on the exchange, and says what to send. It changes nothing."""
