"""`livebot flatten`: through the bot if that is able, and otherwise straight at the exchange."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from livebot.config.file import is_state_dir
from livebot.daemon.control.client import NotRunning, ask_bot
from livebot.daemon.control.listing import Scope, describe_closing, positions_in
from livebot.daemon.host.output import write_in_background
from livebot.daemon.host.process import prepare_process
from livebot.errors import OperationFailed, UserError
from livebot.redaction import printable

_ANSWER_SECONDS = 5.0
_BOTS_TURN_SECONDS = 20.0
_HANDOVER_SECONDS = 0.2


def flatten(config: Path, scope: Scope, timeout: float, confirm: Callable[[str], None] | None) -> str:
    """`confirm` is given the list of what will be closed, and raises to refuse. Without it, the list is printed."""
    try:
        status = _status(config, scope)
    except NotRunning:
        if is_state_dir(config):
            raise UserError(f"No bot is running on {config}. To flatten while it is down, name its config.") from None
        return _offline(config, scope, timeout, confirm)
    if status and status.get("reconciled", True):
        _announce(describe_closing(positions_in(status)), confirm)
        return _through_bot(config, scope, timeout)
    if not _has_keys(config):
        _announce("The bot cannot say what it holds. All on its symbols will be closed, foreign or not.", confirm)
        return str(ask_bot(config, "flatten", **scope._asdict(), timeout=timeout))

    def queue_flatten(listing: str = "") -> None:
        """Send the command to the hung bot too, so that it halts if it ever recovers."""
        if confirm:
            confirm(listing)
        with suppress(OperationFailed):
            ask_bot(config, "flatten", **scope._asdict(), timeout=_HANDOVER_SECONDS)

    if not confirm:
        queue_flatten()
    return _offline(config, scope, timeout, queue_flatten if confirm else None)


def _status(config: Path, scope: Scope) -> dict[str, Any] | None:
    """None if a bot is there but gives no answer."""
    try:
        status: dict[str, Any] = ask_bot(config, "status", **scope._asdict(), timeout=_ANSWER_SECONDS)
    except NotRunning:
        raise
    except OperationFailed:
        return None
    return status


def _announce(listing: str, confirm: Callable[[str], None] | None) -> None:
    if confirm:
        confirm(listing)
    else:
        write_in_background()
        print(listing)


def _through_bot(config: Path, scope: Scope, timeout: float) -> str:
    """Falls back to the operator's own keys, since the bot may hang or die, or its key may be refused."""
    deadline = time.monotonic() + timeout
    try:
        return str(ask_bot(config, "flatten", **scope._asdict(), timeout=min(timeout, _BOTS_TURN_SECONDS)))
    except OperationFailed:
        if (left := round(deadline - time.monotonic())) < 1:
            raise
    if _has_keys(config):
        return _offline(config, scope, left, None)
    return str(ask_bot(config, "flatten", **scope._asdict(), timeout=left))


def _has_keys(config: Path) -> bool:
    """A paper account is inside its bot, and a running bot has keys that the operator's shell may lack."""
    from livebot.config import load_config
    from livebot.daemon.connection import read_credentials

    try:
        return read_credentials(load_config(config)) is not None
    except UserError:
        return False


def _offline(config: Path, scope: Scope, timeout: float, confirm: Callable[[str], None] | None) -> str:
    """The imports wait until here, so that a flatten through a running bot starts quickly."""
    prepare_process()
    import uvloop

    from livebot.config import load_config
    from livebot.daemon.flatten.offline_flatten import OfflineFlatten

    offline = OfflineFlatten(load_config(config), scope, timeout)
    if confirm:
        confirm(uvloop.run(offline.preview()))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a lost SSH session must not leave it half done
    write_in_background()
    return uvloop.run(offline.run(lambda listing: None if confirm else print(printable(listing))))
