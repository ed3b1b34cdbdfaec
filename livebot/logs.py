"""The log on stderr: JSON lines, or text if a terminal shows it. Secrets are masked in both."""

import logging
import sys
import threading
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from types import TracebackType
from typing import Any

import orjson

from livebot.redaction import printable, redact


@contextmanager
def _as_if_missing(module: str) -> Iterator[None]:
    hidden = module not in sys.modules
    if hidden:
        sys.modules[module] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        if hidden:
            del sys.modules[module]


# structlog loads Rich for tracebacks that show local variables. We want neither those nor the tenth of a second.
with _as_if_missing("rich"):
    import structlog

# At debug level these print whole requests and frames, cut short in ways that hide a secret from `redact`.
_WIRE_LOGGERS = ("ccxt", "websockets", "aiohttp", "urllib3", "httpx", "httpcore")
_JSON_OPTIONS = orjson.OPT_NON_STR_KEYS


class _Stderr:
    """The last step of every line. A closed pipe or a full disk costs the line, not the caller."""

    def msg(self, line: str) -> None:
        with suppress(OSError, ValueError):
            sys.stderr.write(line + "\n")

    debug = info = warning = error = critical = msg


class _LibraryLogs(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = min(max(record.levelno // 10 * 10, logging.DEBUG), logging.CRITICAL)
        with suppress(TypeError, ValueError):  # a library's faulty format string
            structlog.get_logger().log(level, record.getMessage(), logger=record.name, exc_info=record.exc_info)


def configure_logging(*, verbose: bool = False) -> None:
    """Route structlog, libraries' logs, warnings and uncaught exceptions through one redacting renderer."""
    level = logging.DEBUG if verbose else logging.INFO
    stderr = _Stderr()
    structlog.configure(
        processors=[structlog.processors.format_exc_info, _readable if sys.stderr.isatty() else _json_line],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: stderr,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_LibraryLogs()], level=level if verbose else logging.WARNING, force=True)
    for name in _WIRE_LOGGERS:
        logging.getLogger(name).setLevel(logging.INFO if verbose else logging.WARNING)
    logging.captureWarnings(True)
    threading.excepthook = lambda hook: _log_uncaught(hook.exc_type, hook.exc_value, hook.exc_traceback)
    sys.unraisablehook = lambda hook: _log_uncaught(hook.exc_type, hook.exc_value, hook.exc_traceback)


def log_crash() -> None:
    """Log the exception being handled, even in a command that had not set logging up."""
    if not structlog.is_configured():
        configure_logging()
    structlog.get_logger().exception("crashed")


def _log_uncaught(kind: type[BaseException], error: BaseException | None, trace: TracebackType | None) -> None:
    structlog.get_logger().error("uncaught_exception", exc_info=(kind, error, trace))


def _json_line(_logger: object, level: str, fields: MutableMapping[str, Any]) -> str:
    record = {"timestamp": datetime.now(UTC), "level": level, "event": fields.pop("event", None), **fields}
    try:
        line = orjson.dumps(record, default=str, option=_JSON_OPTIONS)
    except TypeError:  # a lone surrogate, a huge integer or a cycle
        line = orjson.dumps({key: printable(str(value)) for key, value in record.items()})
    return redact(line.decode())


_console = structlog.dev.ConsoleRenderer(sort_keys=False, exception_formatter=structlog.dev.plain_traceback)


def _readable(logger: object, level: str, fields: MutableMapping[str, Any]) -> str:
    # Fields are masked one by one, since colour codes would come between a name and its value.
    shown = {key: printable(redact(f"{key}={value}")[len(key) + 1 :]) for key, value in fields.items()}
    return _console(logger, level, {"timestamp": datetime.now().strftime("%H:%M:%S"), "level": level, **shown})
