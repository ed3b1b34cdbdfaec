"""Each module here adds its commands to the program in `register(app)`, and imports its work only when run."""
