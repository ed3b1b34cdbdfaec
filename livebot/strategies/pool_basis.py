"""Fades a perpetual's basis to an on-chain pool, and leaves when it has closed. Needs the `pools` extra."""

from statistics import fmean

from pydantic import Field

from livebot import Bar, Capabilities, MaValues, PoolPrice, Strategy, TradingEnv, TypedParameters

_LAG_SECONDS = 60


class PoolBasis(Strategy):
    name = "Pool basis"
    version = "1.0"
    capabilities = Capabilities(order_kinds=("market",))
    allowed_resolutions = ("1m",)

    class Params(TypedParameters):
        chain: str = "eip155:8453"
        pool: str = "0xd0b53d9277642d899df5c87a3966a349a798f224"  # Uniswap V3's WETH/USDC on Base
        asset: str = "0x4200000000000000000000000000000000000006"  # WETH
        lookback: int = Field(default=20, ge=2, le=100)  # the minutes over which the usual basis is averaged
        entry_pct: float = Field(default=0.3, gt=0)  # how far from the usual basis it enters
        stop_pct: float = Field(default=2.0, gt=0, lt=50)
        equity_pct: float = Field(default=2.0, gt=0, le=100)  # the size of a position

    params: Params

    @property
    def warmup_bars(self) -> int:
        return self.params.lookback + 1

    @property
    def required_pools(self) -> dict[str, PoolPrice]:
        params = self.params
        return {
            "spot": PoolPrice(
                chain=params.chain,
                pool=params.pool,
                asset=params.asset,
                timeframe="1m",
                window=params.lookback + 1,
                availability_lag_seconds=_LAG_SECONDS,
            )
        }

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        stretch = self._stretch_pct(env)
        position = env.get_position()
        if stretch is None:
            env.set_reason("The pool's prices are incomplete")
            if position:
                env.close_position(position.id, "pool_unknown")
            return
        env.set_reason(f"The basis is {stretch:+.2f}% from its average")

        size_usd = env.get_equity() * self.params.equity_pct / 100
        distance = bar.close * self.params.stop_pct / 100
        if position:
            if (stretch <= 0) == (position.side == "short"):
                env.close_position(position.id, "basis_closed")
        elif stretch >= self.params.entry_pct and env.direction != "long":
            env.open_short(size_usd, stop_loss=bar.close + distance)
        elif stretch <= -self.params.entry_pct and env.direction != "short":
            env.open_long(size_usd, stop_loss=bar.close - distance)

    def _stretch_pct(self, env: TradingEnv) -> float | None:
        """A pool's point is at least the lag old, so it is held against the perpetual's price at that same time."""
        series = env.get_pool_series("spot")
        if not series.complete:
            return None
        perpetual = {bar.time: bar.open for bar in [*env.get_history(self.params.lookback + 1), env.get_current_bar()]}
        pairs = [(perpetual[each.source_time], each.value) for each in series.points if each.source_time in perpetual]
        basis = [price / float(spot) - 1 for price, spot in pairs]
        return (basis[-1] - fmean(basis[:-1])) * 100 if len(basis) > 1 else None
