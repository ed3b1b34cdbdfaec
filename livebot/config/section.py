"""The base of every object in a config, and the field types that they share."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Strict, ValidationInfo, field_validator

from livebot.config.file import beside
from ports.market import canonical_timeframe


class Section(BaseModel):
    """Strict, so sequences are declared as lists. A validator's `ValueError` is shown after the field's name."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True, hide_input_in_errors=True)

    @field_validator("*", mode="before")
    @classmethod
    def _words_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        words = _fixed_words(cls.model_fields[str(info.field_name)].annotation)

        def spelt(item: Any) -> Any:
            return words.get(item.lower(), item) if isinstance(item, str) else item

        return [*map(spelt, value)] if words and isinstance(value, list) else spelt(value)


def _fixed_words(annotation: Any) -> dict[str, str]:
    """The words that a type allows, by their lower case."""
    if get_origin(annotation) is Literal:
        return {word.lower(): word for word in get_args(annotation) if isinstance(word, str)}
    return {key: word for member in get_args(annotation) for key, word in _fixed_words(member).items()}


def _timeframe(name: str) -> str:
    return canonical_timeframe(name if name in ("1M", "3M") else name.lower())  # on exchanges, those two are months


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
Timeframe = Annotated[str, AfterValidator(_timeframe)]
Word = Annotated[str, AfterValidator(str.lower)]  # one of a list that is kept elsewhere
Positive = Annotated[float, Field(gt=0)]
Percent = Annotated[float, Field(gt=0, lt=100)]
