"""The parameters that a run really had. Their defaults are in the strategy's code, so the worker reads them."""

import msgspec

from livebot.redaction import redact
from livebot.strategy.binding import bind
from livebot.worker.job import Job

_LONGEST_TEXT = 200


def read(job: Job, _: None) -> dict[str, str]:
    """Each as text, by name."""
    return {str(name): _text(str(name), value) for name, value in bind(job.make_strategy(), job.params).items()}


def _text(name: str, value: object) -> str:
    text = msgspec.json.encode(value, enc_hook=str).decode().removeprefix('"').removesuffix('"')
    # Reports get passed around, and a parameter may hold the key of some data service.
    text = redact(f"{name}={text}").partition("=")[2] if isinstance(value, str) else redact(text)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}…"
