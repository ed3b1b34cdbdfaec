"""A strategy's parameters: typed and validated, or a read-only mapping."""

from collections.abc import Iterator, Mapping, MutableMapping, MutableSequence, MutableSet
from decimal import Decimal
from types import MappingProxyType, UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from livebot.strategy.faults import InvalidConfig

PositiveDecimal = Annotated[Decimal, Field(gt=0)]
UnitFraction = Annotated[Decimal, Field(gt=0, lt=1)]


class TypedParameters(BaseModel):
    """Subclass this to have `strategy.params` converted, validated and frozen before any hook runs."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_default=True,
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_surprising_conversions(cls, value: Any, info: ValidationInfo) -> Any:
        items = value if isinstance(value, list | tuple) else ()
        if isinstance(value, Mapping) or any(isinstance(item, Mapping | list | tuple) for item in items):
            raise ValueError("a parameter is one value or a flat list, not a nested one")
        kinds = set(_alternatives(cls.model_fields[str(info.field_name)].annotation)) - {type(None)}
        if value is not None and kinds == {bool} and not isinstance(value, bool):
            raise ValueError(f"must be true or false, not {value!r}")
        if kinds <= {int, float, Decimal} and (isinstance(value, bool) or (isinstance(value, str) and "_" in value)):
            raise ValueError(f"must be a plain number, not {value!r}")
        return value


_Model = TypeVar("_Model", bound=TypedParameters)


def typed_params(model: type[_Model], given: Mapping[str, Any]) -> _Model:
    for name, field in model.model_fields.items():
        if field.alias or field.validation_alias:
            raise InvalidConfig(f"strategy.params.{name}: a parameter cannot have an alias")
        if any(map(_is_mutable, _alternatives(field.annotation))):
            raise InvalidConfig(
                f"strategy.params.{name}: a parameter cannot be mutable. Declare a list as tuple[X, ...]"
            )
    try:
        return model.model_validate(dict(given))
    except ValidationError as error:
        known = f"not a parameter of this strategy, which has: {', '.join(model.model_fields) or 'none'}"
        raise InvalidConfig("\n".join(field_problems(error, "strategy.params", known))) from None


def read_only(value: Any) -> Any:
    if isinstance(value, Mapping):
        return MappingProxyType({key: read_only(item) for key, item in value.items()})
    return tuple(map(read_only, value)) if isinstance(value, list) else value


def field_problems(error: ValidationError, root: str, if_unknown: str) -> Iterator[str]:
    """One line for each field that pydantic refused, named from `root`."""
    for problem in error.errors():
        message = if_unknown if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
        yield f"{'.'.join([root, *map(str, problem['loc'])])}: {message}"


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The plain types that an annotation allows: `int | list[str]` gives int and list."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    else:
        yield origin or annotation


def _is_mutable(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, MutableSequence | MutableSet | MutableMapping)
