"""Follows the crossings of two exponential averages behind a trailing stop. In the net direction it flips sides."""

from pydantic import Field, ValidationInfo, field_validator

from livebot import Bar, Capabilities, MaValues, Position, Strategy, StrategyState, TradingEnv, TypedParameters


class TrendFollower(Strategy):
    name = "Trend follower"
    version = "1.0"
    capabilities = Capabilities(order_kinds=("market",))

    class Params(TypedParameters):
        size_usd: float = Field(default=200, gt=0)
        fast: int = Field(default=12, ge=1)
        slow: int = Field(default=48, le=1000)
        atr_period: int = Field(default=14, ge=1)
        trail_atrs: float = Field(default=3.0, gt=0)  # between the best price and the stop

        @field_validator("slow")
        @classmethod
        def longer_than_fast(cls, slow: int, info: ValidationInfo) -> int:
            if slow <= info.data.get("fast", 0):
                raise ValueError("must be longer than fast")
            return slow

    class State(StrategyState):
        fast: float = 0.0
        slow: float = 0.0
        atr: float = 0.0
        last_close: float | None = None

    params: Params
    state: State

    @property
    def warmup_bars(self) -> int:
        return 4 * self.params.slow  # by when an exponential average has forgotten where it started

    def on_bar(self, bar: Bar, ma: MaValues, env: TradingEnv) -> None:
        state = self.state
        if state.last_close is None:
            for earlier in env.get_history(self.warmup_bars):
                self._take_in(earlier)
        was_rising = state.fast > state.slow
        self._take_in(bar)
        rising = state.fast > state.slow

        if rising != was_rising:
            env.close_all_positions("crossing")
            self._enter(rising, bar.close, env)
        elif position := env.get_position():
            self._trail(position, env)
        else:
            env.set_reason("Waiting for the averages to cross")

    def dashboard(self, env: TradingEnv) -> dict[str, float]:
        return {"fast": self.state.fast, "slow": self.state.slow, "ATR": self.state.atr}

    def _take_in(self, bar: Bar) -> None:
        state, params = self.state, self.params
        if state.last_close is None:
            state.fast = state.slow = state.last_close = bar.close
            state.atr = bar.high - bar.low
        true_range = max(bar.high, state.last_close) - min(bar.low, state.last_close)
        state.fast += (bar.close - state.fast) * 2 / (params.fast + 1)
        state.slow += (bar.close - state.slow) * 2 / (params.slow + 1)
        state.atr += (true_range - state.atr) / params.atr_period
        state.last_close = bar.close

    def _enter(self, rising: bool, price: float, env: TradingEnv) -> None:
        if rising and env.direction != "short":
            env.open_long(self.params.size_usd, stop_loss=price - self._distance(price))
        elif not rising and env.direction != "long":
            env.open_short(self.params.size_usd, stop_loss=price + self._distance(price))

    def _trail(self, position: Position, env: TradingEnv) -> None:
        sign = 1 if position.side == "long" else -1
        stop = position.running_best - sign * self._distance(position.running_best)
        if position.stop_loss is None or sign * (stop - position.stop_loss) > 0:  # it only ever tightens
            env.set_stop_loss(position.id, stop, "trailing_stop")
        env.set_reason("Riding the trend")

    def _distance(self, price: float) -> float:
        return min(self.params.trail_atrs * self.state.atr, price / 2)
