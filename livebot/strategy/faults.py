"""What goes wrong in strategy code, and how it is shown to the author."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pydantic

from livebot.errors import UserError

_PACKAGE = Path(__file__).parent.parent
_LIVEBOT, _BUNDLED = f"{_PACKAGE}/", f"{_PACKAGE}/strategies/"
_PYDANTIC = f"{Path(pydantic.__file__).parent}/"
_LONGEST_SUMMARY, _LONGEST_PLACE = 350, 150  # together, a label in a reply


class InvalidConfig(UserError):
    """The strategy refuses its configuration. Raise it with a message that says what to change."""


class StrategyCrashed(UserError):
    """Strategy code raised. The message is the traceback."""


class StateError(UserError):
    """The strategy's state cannot be saved, or what was saved does not fit it."""


def strategy_traceback(error: BaseException) -> str:
    """Format an exception without livebot's own frames, so that it starts in the strategy."""
    return "".join(_report(error).format()).rstrip()


def summary(error: BaseException) -> str:
    """One line: what was raised, and at which of the strategy's own lines."""
    report = _report(error)
    what = str(report) if isinstance(error, UserError) else f"{type(error).__name__}: {report}"
    # A captured file has a relative name, which sets it apart from a library's.
    frames = [frame for frame in report.stack if not frame.filename.startswith(("/", "<"))] or report.stack[:1]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno}, in {frames[-1].name})" if frames else ""
    return " ".join(what.removesuffix(": ").split())[:_LONGEST_SUMMARY] + where[:_LONGEST_PLACE]


def _report(error: BaseException) -> traceback.TracebackException:
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link is not None:
        link.stack[:] = [frame for frame in link.stack if not _is_plumbing(frame.filename)]
        link = link.__cause__ or link.__context__
    return report


def _is_plumbing(filename: str) -> bool:
    ours = filename.startswith(_LIVEBOT) and not filename.startswith(_BUNDLED)
    return ours or filename.startswith(("<frozen importlib", _PYDANTIC)) or filename.endswith("/contextlib.py")


@contextmanager
def running_strategy_code() -> Iterator[None]:
    """Turn whatever strategy code raises into one message for the user."""
    try:
        yield
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        raise StrategyCrashed(f"The strategy crashed.\n{strategy_traceback(error)}") from error
