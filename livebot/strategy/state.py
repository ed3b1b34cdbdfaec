"""What a strategy remembers over a restart."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class StrategyState(BaseModel):
    """Subclass this, with a default for every field, for what the strategy must remember over a restart."""

    # NaN is written as itself and not as null, so that it can be found and refused.
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="constants", defer_build=True)

    def updated(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return self.model_validate(dict(self) | changes)
