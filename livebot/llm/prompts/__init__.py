"""The text that the model is sent."""
