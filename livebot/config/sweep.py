"""The `sweep` section of a config. The command's options replace its keys."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from livebot.config.overrides import parse_range
from livebot.config.section import Section

RankBy = Literal["net_profit", "sharpe", "sortino", "calmar", "profit_factor", "win_rate_pct", "max_drawdown_pct"]

MOST_TRIALS = 5_000  # Optuna looks at every earlier trial to pick the next
MOST_WINDOWS = 100
LARGEST_SEED = 2**32 - 1


def _spelled_out(values: Any) -> Any:
    return (parse_range(values) or values) if isinstance(values, str) else values


Values = Annotated[list[Any], Field(min_length=1), BeforeValidator(_spelled_out, list[Any] | str)]


class SweepConfig(Section):
    grid: dict[str, Values] = Field({}, description='For each parameter, a list of values, or "FIRST:LAST:STEP".')
    rank_by: RankBy = Field("net_profit", description="The in-sample metric that orders the results.")
    out_of_sample_pct: float = Field(30.0, gt=0, lt=100, description="The last part of the data, kept out of the rank.")
    walk_forward: int | None = Field(None, ge=1, le=MOST_WINDOWS, description="Tune on this many rolling windows.")
    trials: int | None = Field(None, ge=1, le=MOST_TRIALS, description="Try only this many combinations, by Optuna.")
    seed: int = Field(0, ge=0, le=LARGEST_SEED, description="The same seed repeats a search.")
    batch_size: int = Field(8, ge=1, le=MOST_TRIALS, description="The trials of a search that can run at once.")
