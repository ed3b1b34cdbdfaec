"""The errors that end a command with one message and no traceback."""


class UserError(Exception):
    """A mistake in the call, config, strategy or data. The message names the file, the field and the fix."""


class OperationFailed(Exception):
    """Nobody's mistake, but a command could not do its job, as when the bot is not running."""
