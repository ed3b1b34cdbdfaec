"""Bets that the ratio of two prices, such as ETH's to BTC's, returns to its mean."""

from math import fsum, log, sqrt

from pydantic import Field

from livebot import Capabilities, Portfolio, PortfolioStrategy, Trade, TypedParameters


class PairsTrade(PortfolioStrategy):
    name = "Pairs trade"
    version = "1"
    capabilities = Capabilities(order_kinds=("market",))

    class Params(TypedParameters):
        first: str = "ETH/USDT:USDT"
        second: str = "BTC/USDT:USDT"
        size_usd: float = Field(default=500, gt=0)  # of each leg
        window_bars: int = Field(default=100, ge=3, le=10_000)
        enter_z: float = Field(default=2.0, gt=0)  # standard deviations from the mean
        exit_z: float = Field(default=0.5, ge=0)
        stop_pct: float = Field(default=10, gt=0, lt=100)  # on each leg; when one fires, the other is closed

    params: Params

    def validate_config(self, params: Params) -> None:
        if params.exit_z >= params.enter_z:
            raise ValueError("exit_z must be below enter_z")
        if params.first == params.second:
            raise ValueError("first and second must be different symbols")

    @property
    def warmup_bars(self) -> int:
        return self.params.window_bars

    def init(self, portfolio: Portfolio) -> None:
        if portfolio[self.params.first].direction != "net" or portfolio[self.params.second].direction != "net":
            raise ValueError('A pair has a long and a short leg, so directions must be ["net"].')

    def on_bars(self, portfolio: Portfolio) -> None:
        params = self.params
        if params.first not in portfolio or params.second not in portfolio:
            portfolio.set_reason("Waiting for both bars")
            return
        score = self._z_score(portfolio)
        first, second = portfolio[params.first].get_position(), portfolio[params.second].get_position()
        if first and second:
            if (score if first.side == "short" else -score) < params.exit_z:
                self._close(portfolio, "converged")
        elif not (first or second) and abs(score) > params.enter_z:
            dear, cheap = (params.first, params.second) if score > 0 else (params.second, params.first)
            self._enter(portfolio, dear, cheap)
        portfolio.set_reason(f"The ratio is {score:+.2f} deviations from its mean")

    def on_position_closed(self, symbol: str, trade: Trade, portfolio: Portfolio) -> None:
        """Half a pair is a bet on the market. After a planned exit the next pair may be open already, and stays."""
        if trade.exit_reason not in ("converged", "other_leg_closed") and not portfolio[symbol].get_position():
            self._close(portfolio, "other_leg_closed")

    def _enter(self, portfolio: Portfolio, dear: str, cheap: str) -> None:
        size, away = self.params.size_usd, self.params.stop_pct / 100
        with portfolio.group():
            portfolio[dear].open_short(size, stop_loss=portfolio[dear].get_current_bar().close * (1 + away))
            portfolio[cheap].open_long(size, stop_loss=portfolio[cheap].get_current_bar().close * (1 - away))

    def _close(self, portfolio: Portfolio, reason: str) -> None:
        for symbol in portfolio.held:
            portfolio[symbol].close_all_positions(reason)

    def _z_score(self, portfolio: Portfolio) -> float:
        """Of the ratio's logarithm, over the recent closes that both symbols have."""
        first, second = (
            {bar.time: bar.close for bar in (*env.get_history(self.params.window_bars - 1), env.get_current_bar())}
            for env in (portfolio[self.params.first], portfolio[self.params.second])
        )
        ratios = [log(close / second[time]) for time, close in first.items() if time in second]
        mean = fsum(ratios) / len(ratios)
        deviation = sqrt(fsum((ratio - mean) ** 2 for ratio in ratios) / len(ratios))
        return (ratios[-1] - mean) / deviation if deviation > 1e-9 else 0.0
