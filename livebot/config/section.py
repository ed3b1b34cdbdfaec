"""The base of every object in a config, and the field types that they share."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Strict, ValidationInfo

from livebot.config.file import beside
from ports.market import canonical_timeframe


class Section(BaseModel):
    """Strict, so sequences are declared as lists. A validator's `ValueError` is shown after the field's name."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True, hide_input_in_errors=True)


def _from_config_folder(path: Path, info: ValidationInfo) -> Path:
    return beside(info.context["folder"] if info.context else Path.cwd(), path)


def _web_address(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:  # the message leaves the address out, since it may hold a token
        raise ValueError("not a web address. Write it as https://host/path")
    return url


FilePath = Annotated[Path, Strict(False), AfterValidator(_from_config_folder)]
Url = Annotated[str, AfterValidator(_web_address)]
Timeframe = Annotated[str, AfterValidator(canonical_timeframe)]
Positive = Annotated[float, Field(gt=0)]
Percent = Annotated[float, Field(gt=0, lt=100)]
