"""Reads the model's reply, and checks each proposal in it against the limits."""
