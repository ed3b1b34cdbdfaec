"""The failure that is nobody's mistake, yet needs no traceback."""


class OperationFailed(Exception):
    """A command could not do its job, as when the bot is not running. It ends with one message and status 1."""
