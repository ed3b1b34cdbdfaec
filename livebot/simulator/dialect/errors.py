"""Errors as a venue words them."""

from collections.abc import Mapping
from typing import NamedTuple

from livebot.simulator.engine.refusals import Cause, Refused


class ApiError(Exception):
    """An error that only one venue knows, under that venue's code."""

    def __init__(self, code: int, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status


ApiFailure = Refused | ApiError


class ErrorTable(NamedTuple):
    """A venue's code, message and HTTP status for each cause of refusal."""

    codes: Mapping[Cause, tuple[int, str]]
    statuses: Mapping[Cause, int]
    default_status: int

    def translate(self, error: ApiFailure) -> ApiError:
        if isinstance(error, ApiError):
            return error
        code, message = self.codes[error.cause]
        if error.code:
            code = -abs(error.code) if code < 0 else error.code  # some venues' codes are all negative
        status = error.status or self.statuses.get(error.cause, self.default_status)
        return ApiError(code, error.words or message.format(until=error.until), status)
