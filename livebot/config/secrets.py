"""Secrets come from the environment or from a file that it names, never from the config."""

import os
from pathlib import Path

from livebot.errors import UserError
from livebot.redaction import conceal


def read_secret(name: str) -> str | None:
    """The variable `name`, or the file that `<name>_FILE` names. The value is masked in all output from here on."""
    value, file = os.environ.get(name, ""), os.environ.get(f"{name}_FILE")
    if value and file:
        raise UserError(f"{name} and {name}_FILE are both set. Unset one.")
    if file:
        try:
            value = Path(file).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            # The path is left out: the usual mistake is to give the secret itself in its place.
            cause = error.strerror if isinstance(error, OSError) else "Not UTF-8 text"
            raise UserError(f"{name}_FILE: {cause}. Set it to the path of a file that holds the secret.") from None
    value = value.removeprefix("\ufeff").strip()  # a shell passes on a file's byte-order mark
    conceal(value)
    if slip := _slip_in(name, value):
        raise UserError(f"{name} {slip}. Set it to the secret alone.")
    return value or None


def _slip_in(name: str, value: str) -> str | None:
    """Finds stray characters pasted with a secret, which would otherwise show only as a refusal by the service."""
    if value.startswith((f"{name}=", f"export {name}=")):
        return "begins with its own name"
    if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
        return "is in quotes"
    if not value.isprintable() and not value.startswith("-----BEGIN"):
        return "holds a line break or an invisible character"
    return None


def require_secret(name: str, needed_for: str) -> str:
    value = read_secret(name)
    if value is None:
        raise UserError(f"{needed_for} needs {name}. Set it in the environment, or set {name}_FILE to a file's path.")
    return value
