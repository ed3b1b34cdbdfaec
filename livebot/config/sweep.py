"""The `sweep` section of a config."""

from typing import Annotated, Any, Literal

from pydantic import Field

from livebot.config.section import Section

RankBy = Literal["net_profit", "sharpe", "profit_factor", "win_rate_pct", "max_drawdown_pct"]


class SweepConfig(Section):
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {}, description="For each parameter, the values to try."
    )
    rank_by: RankBy = Field("net_profit", description="The in-sample metric that orders the results.")
    out_of_sample_pct: float = Field(30.0, gt=0, lt=100, description="The last part of the data, kept out of the rank.")
