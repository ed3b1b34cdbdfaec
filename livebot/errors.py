"""The errors that end a command with one message and no traceback."""


class UserError(Exception):
    """Something that the user gave is wrong. The message says where, and what to change."""


class OperationFailed(Exception):
    """Nobody's mistake, but a command could not do its job, as when the bot is not running."""
