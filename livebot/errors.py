"""The errors that end a command with one message and no traceback."""


class UserError(Exception):
    """A mistake in the call, config, strategy or data. The message names the file, the field and the fix."""
