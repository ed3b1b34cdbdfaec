"""Reads the wait that a third party asks for."""

import re
import time
from datetime import UTC
from email.utils import parsedate_to_datetime


def seconds_asked(retry_after: str) -> float | None:
    """From a `Retry-After` header in either of its forms. The caller bounds it."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time(), 0)
