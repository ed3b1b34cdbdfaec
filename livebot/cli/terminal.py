"""What commands show: text with secrets masked and control characters made harmless, and a progress bar."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import typer

from livebot.redaction import printable, redact

_QUIET_SECONDS = 0.5
_LOGGED_SECONDS = 5.0


def say(text: str) -> None:
    typer.echo(printable(redact(text)))


def tell(kind: str, messages: Iterable[str]) -> None:
    for message in messages:
        typer.echo(printable(redact(f"{kind}: {message}")), err=True)


@contextmanager
def progress_bar(title: str, *, logged: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Give a function of (done, total). Its bar appears only on a terminal, and only once the wait is long.

    With `logged`, a file or a pipe gets a line now and then in its place.
    """
    started = time.monotonic()
    due, line_due = started + _QUIET_SECONDS, started + _LOGGED_SECONDS
    with ExitStack() as stack:

        @cache
        def opened() -> Callable[..., None]:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
            task = bar.add_task(title)
            return lambda done, total: bar.update(task, completed=done, total=total)

        def show(done: int, total: int) -> None:
            nonlocal line_due
            now = time.monotonic()
            if now > due and sys.stderr.isatty():
                opened()(done, total)
            elif logged and now > line_due:
                tell(title, [f"{done:,} of {total:,} done"])
                line_due = now + max(_LOGGED_SECONDS, (now - started) / 10)

        yield show
