"""The bot's runners, and which of them a fill, an order or a position belongs to."""

from collections.abc import Iterator

from livebot.errors import UserError
from livebot.live.core.client_ids import ClientIds
from livebot.live.runner.runner import LiveStrategyRunner
from ports.execution import Side


class RunnerRegistry:
    def __init__(self, ids: ClientIds) -> None:
        self._ids = ids
        self.by_symbol: dict[str, list[LiveStrategyRunner]] = {}

    def __iter__(self) -> Iterator[LiveStrategyRunner]:
        return iter([runner for runners in self.by_symbol.values() for runner in runners])

    def of(self, symbol: str) -> list[LiveStrategyRunner]:
        return self.by_symbol.get(symbol, [])

    def select(self, symbol: str | None, direction: str | None = None) -> list[LiveStrategyRunner]:
        """The runners that an operator's command names."""
        if symbol is not None and symbol not in self.by_symbol:
            raise UserError(f"This bot does not trade {symbol}. It trades {', '.join(self.by_symbol) or 'nothing'}.")
        runners = [r for r in (self if symbol is None else self.of(symbol)) if direction in (None, r.direction)]
        if direction and not runners:
            raise UserError(f"This bot has no {direction} runner.")
        return runners

    def on_leg(self, symbol: str, leg: Side | None) -> LiveStrategyRunner | None:
        runners = [r for r in self.of(symbol) if leg is None or r.direction in (leg, "net")]
        if len(runners) > 1:  # two runners on a one-way account, of which only one can have traded
            return max(runners, key=lambda runner: (runner.view.busy, runner.view.needs_watching))
        return runners[0] if runners else None

    def behind_order(self, symbol: str, client_id: str) -> LiveStrategyRunner | None:
        """The runner that made an order, or has taken it over."""
        runners = self.of(symbol)
        for runner in runners:
            if runner.view.has_order(client_id):
                return runner
        if origin := self._ids.own(client_id):
            return next((runner for runner in runners if runner.direction == origin.direction), None)
        return None
