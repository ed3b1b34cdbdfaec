"""The market data that a strategy needs from a config's venue."""

from livebot.config.model import Config
from livebot.errors import UserError
from livebot.strategy.calls import StrategyInfo
from livebot.strategy.declarations import require_one_direction
from ports.exchange import Needs, unavailable_series


def needs_of(config: Config, info: StrategyInfo) -> Needs:
    """The series that a strategy declares. Raises `UserError` if the venue does not publish one."""
    require_one_direction(info, config.directions)
    needs = Needs(dict(info.required_timeframes), dict(info.required_series), info.timeframes_at_close)
    if reasons := unavailable_series(config.exchange.id, needs, config.timeframe):
        raise UserError(f"{config.file}: {' '.join(reasons)}")
    return needs
