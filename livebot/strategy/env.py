"""The one `TradingEnv`: backtest, paper and live differ only in who takes its commands and reports fills."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, Literal, Protocol, TypedDict, Unpack, overload

from livebot.book.averages import MaValues
from livebot.book.book import Book, Direction, ExitOrder, Holding, MarketInfo
from livebot.book.commands import (
    CancelOrder,
    ClosePosition,
    Command,
    EmitEvent,
    Level,
    OpenPosition,
    PlaceExitOrder,
    PlaceOrder,
    RepriceOrder,
    SetDisplay,
    SetStopLoss,
    SetTag,
    SetTakeProfit,
)
from livebot.book.market import MarketView, OiCandle
from livebot.strategy import arguments
from livebot.strategy.calls import DEFAULT_WARMUP_BARS
from livebot.strategy.price_series import PoolSeries, pool_series
from livebot.strategy.records import NetPosition, PendingOrder, Position, net_position_of, pending_order_of, position_of
from ports.execution import OrderSide, Side
from ports.market import AuxKind, Bar


class EntryTerms(TypedDict, total=False):
    """What any entry may carry, so that its position is protected without waiting for strategy code."""

    stop_loss: float | None
    take_profit: float | None
    stop_loss_reason: str | None
    take_profit_reason: str | None
    tag: str | None


class Funds(Protocol):
    """An account that several runners share."""

    @property
    def balance(self) -> float: ...

    def equity(self) -> float: ...

    def free_margin(self) -> float: ...

    def liquidation_price(self) -> float | None: ...


class TradingEnv:
    """What a strategy sees and does. Prices and USD amounts are floats, and times are Unix milliseconds.

    Its host keeps `book`, `bar_index`, `price` and `tearing_down` current. `submit` must show each command's effect
    in the book before it returns.
    """

    def __init__(
        self,
        book: Book,
        market: MarketView,
        submit: Callable[[Command], None],
        *,
        symbol: str = "",
        direction: Direction | None = None,
        params: Mapping[str, Any] | None = None,
        config: Mapping[str, Any] | None = None,
        funds: Funds | None = None,
    ) -> None:
        self.symbol = symbol
        self.direction = direction
        self.timeframe = market.timeframe
        self.book = book
        self.bar_index = -1
        self.price: float | None = None  # the market price, where it is not the current bar's close
        self.tearing_down = False
        self.reason: str | None = None
        self._market = market
        self.submit = submit
        self._params = deepcopy(dict(params or {}))
        self._config = deepcopy(dict(config or {}))
        self._funds = funds

    @property
    def market_price(self) -> float | None:
        """Where a market order appears to trade now. None before the first bar."""
        return self.price or self._market.close

    # Entries

    def open_long(self, size_usd: float, **terms: Unpack[EntryTerms]) -> str:
        """Buy at the market. The position is there at once, and its id is returned."""
        return self._open("long", size_usd, terms)

    def open_short(self, size_usd: float, **terms: Unpack[EntryTerms]) -> str:
        """Sell at the market. The position is there at once, and its id is returned."""
        return self._open("short", size_usd, terms)

    def place_limit_order(
        self, side: OrderSide, price: float, amount_usd: float, *, post_only: bool = False, **terms: Unpack[EntryTerms]
    ) -> str:
        """Rest an entry at `price` and return its id. One that is `post_only` is rejected if it would trade at once."""
        return self._place("limit", side, price, amount_usd, terms, bool(post_only))

    def place_stop_order(self, side: OrderSide, price: float, amount_usd: float, **terms: Unpack[EntryTerms]) -> str:
        """Enter at the market once the price reaches `price`: above it for a buy, below it for a sell."""
        return self._place("stop", side, price, amount_usd, terms, False)

    def cancel_order(self, order_id: str) -> bool:
        """Cancel an entry or an exit order. False if it is no longer pending."""
        pending = order_id in self.book.orders or self.book.exit_order_is_open(order_id)
        if pending:
            self.submit(CancelOrder(order_id))
        return pending

    def cancel_all_orders(self) -> None:
        """Cancel every entry. Exit orders stay."""
        for order_id in list(self.book.orders):
            self.submit(CancelOrder(order_id))

    def modify_order_price(self, order_id: str, new_price: float) -> bool:
        """Move an entry or an exit order. False if it is no longer pending."""
        price = arguments.positive("new_price", new_price)
        pending = order_id in self.book.orders or self.book.exit_order_is_open(order_id)
        if pending:
            self.submit(RepriceOrder(order_id, price))
        return pending

    def get_pending_order_list(self) -> list[PendingOrder]:
        return list(map(pending_order_of, self.book.orders.values()))

    # Exits

    def place_exit_order(
        self,
        price: float,
        fraction: float = 1.0,
        position_id: str | None = None,
        reason: str | None = None,
        post_only: bool = False,
    ) -> str:
        """Rest a reduce-only limit order for that share of what one position, or all, hold now. Returns its id."""
        price, share = arguments.positive("price", price), arguments.fraction(fraction)
        reason = arguments.optional_label("reason", reason) or "exit_order"
        first = self._holding(position_id)
        side: Side = first.side if first else "short" if self.direction == "short" else "long"
        among = self.book.positions.values() if position_id is None else filter(None, [first])
        position_ids = tuple(held.id for held in among if held.side == side)
        order_id = self.book.new_id("e")
        self.submit(PlaceExitOrder(order_id, side, price, position_ids, share, reason, bool(post_only)))
        return order_id

    def get_exit_order_list(self) -> list[ExitOrder]:
        return self.book.open_exit_orders()

    def close_position(
        self, position_id: str | None = None, exit_reason: str | None = None, fraction: float = 1.0
    ) -> None:
        """Close a position, or the oldest, at the market. `fraction` is of what is left of it."""
        share = arguments.fraction(fraction)
        reason = arguments.optional_label("exit_reason", exit_reason) or "close"
        if held := self._holding(position_id):
            self.submit(ClosePosition(held.id, reason, share))

    def close_all_positions(self, exit_reason: str | None = None) -> None:
        for position_id in list(self.book.positions):
            self.close_position(position_id, exit_reason)

    def close_long(self) -> None:
        """Close the oldest long. It is an error to have none."""
        self._close_oldest("long")

    def close_short(self) -> None:
        """Close the oldest short. It is an error to have none."""
        self._close_oldest("short")

    def set_stop_loss(
        self, position_id: str | float | None = None, price: float | None = None, reason: str | None = None
    ) -> None:
        """Set a position's stop, or with only a price, the oldest position's. `reason` becomes the exit reason."""
        if price is None and not isinstance(position_id, str):
            position_id, price = None, position_id
        level = arguments.level("stop_loss", price, reason)
        if held := self._holding(position_id):
            self.submit(SetStopLoss(held.id, level))

    def set_take_profit(self, position_id: str, price: float | None, reason: str | None = None) -> None:
        """Set a position's take-profit, or with a price of None, remove it."""
        level = arguments.optional_level("take_profit", price, reason)
        if held := self._holding(position_id):
            self.submit(SetTakeProfit(held.id, level))

    # Positions and money

    def get_position(self, position_id: str | None = None) -> Position | None:
        """That position, or the oldest."""
        for oldest in self.book.positions.values():  # most strategies ask on every bar, so this way is kept short
            held = oldest if position_id is None else self._holding(position_id)
            return position_of(held, self.price or self._market.close or held.entry_price) if held else None
        return None

    def get_position_list(self) -> list[Position]:
        """Oldest first."""
        if not self.book.positions:
            return []
        price = self.price or self._market.close
        return [position_of(held, price or held.entry_price) for held in self.book.positions.values()]

    def get_net_position(self) -> NetPosition | None:
        """All positions as one, with their average entry price."""
        positions = self.book.positions
        return net_position_of(positions.values(), self.price or self._market.close or 0.0) if positions else None

    def get_balance(self) -> float:
        """The account's wallet balance, without unrealised profit."""
        return (self._funds or self.book).balance

    def get_equity(self) -> float:
        """The balance, with the unrealised profit of every runner on the account."""
        if self._funds:
            return self._funds.equity()
        return self.book.balance + self.book.others_pnl + sum(each.pnl for each in self.get_position_list())

    def get_free_margin(self) -> float:
        """What can back new entries, before this call's own. They can be worth about this times the leverage."""
        free = self._funds.free_margin() if self._funds else self.book.free_margin
        return max(self.get_equity() if free is None else free, 0.0)

    def get_liquidation_price(self) -> float | None:
        """Of what the runner held before this call's orders. None if no price would liquidate it."""
        return self._funds.liquidation_price() if self._funds else self.book.liquidation_price

    def get_market_info(self) -> MarketInfo:
        """The symbol's tick, lot step, minimum size and leverage."""
        return self.book.market

    # Market data

    def get_bar_index(self) -> int:
        """0 on the first bar that is traded, and -1 before it."""
        return self.bar_index

    @overload
    def get_current_bar(self, symbol: None = None) -> Bar: ...
    @overload
    def get_current_bar(self, symbol: str) -> Bar | None: ...
    def get_current_bar(self, symbol: str | None = None) -> Bar | None:
        """Another symbol's is the bar that closed with this runner's own, or None if that is missing."""
        if symbol is not None:
            return self._market.of(symbol).bar
        bar = self._market.bar
        if bar is None:
            if self._market.missing:
                raise RuntimeError(f"The bar of {self.symbol} is missing. Read only those of portfolio.symbols.")
            raise RuntimeError("There is no current bar yet. Read it in on_bar, not in init.")
        return bar

    def get_history(self, count: int, resolution: str | None = None, symbol: str | None = None) -> list[Bar]:
        """Up to `count` bars before the current one, oldest first. On another timeframe, its latest closed bars."""
        return self._market.of(symbol).history(count, resolution)

    def get_ma_values(self, resolution: str | None = None, symbol: str | None = None) -> MaValues:
        return self._market.of(symbol).averages(resolution)

    def get_closing_bar(self, resolution: str, symbol: str | None = None) -> Bar | None:
        """The bar of another timeframe that ends with the current one, if one does. See `timeframes_at_close`."""
        return self._market.of(symbol).closing_bar(resolution)

    def get_indicator(
        self, name: str, resolution: str | None = None, symbol: str | None = None, back: int = 0, at_close: bool = False
    ) -> float:
        """A value of the `indicators` hook, on the current bar or `back` bars before it. NaN where there is none.

        With `at_close`, another timeframe's current bar is the last that had closed when the bot's own did.
        """
        market = self._market
        if resolution is None and symbol is None and 0 <= back <= market.index and back < DEFAULT_WARMUP_BARS:
            try:  # a backtest reads these on every bar, so this way is kept short
                return market.recorded_indicators[name][market.index - back]
            except KeyError:
                pass
        return market.of(symbol).indicator(name, back, resolution, at_close)

    def get_oi_close(self, resolution: str | None = None, symbol: str | None = None) -> float | None:
        return self._market.of(symbol).aux("oi", resolution)

    def get_oi_ohlc(self, resolution: str | None = None, symbol: str | None = None) -> OiCandle | None:
        return self._market.of(symbol).oi_candle(resolution)

    def get_oi_ohlc_history(
        self, count: int, resolution: str | None = None, symbol: str | None = None
    ) -> list[OiCandle | None]:
        """One item for each bar that `get_history` gives."""
        return self._market.of(symbol).oi_history(count, resolution)

    def get_liq_long_usd(self, resolution: str | None = None, symbol: str | None = None) -> float | None:
        return self._market.of(symbol).aux("liq_long", resolution)

    def get_liq_short_usd(self, resolution: str | None = None, symbol: str | None = None) -> float | None:
        return self._market.of(symbol).aux("liq_short", resolution)

    def get_long_short_ratio(self, resolution: str | None = None, symbol: str | None = None) -> float | None:
        return self._market.of(symbol).aux("lsr", resolution)

    def get_aux(self, kind: AuxKind, resolution: str | None = None, symbol: str | None = None) -> float | None:
        return self._market.of(symbol).aux(kind, resolution)

    def get_aux_history(
        self, kind: AuxKind, count: int, resolution: str | None = None, symbol: str | None = None
    ) -> list[float | None]:
        """One item for each bar that `get_history` gives, None where the series has a gap."""
        return self._market.of(symbol).aux_history(kind, count, resolution)

    def get_current_funding_rate(self, symbol: str | None = None) -> float | None:
        """The rate that was last settled when the current bar opened."""
        rates = self._market.of(symbol).funding_rates(1)
        return rates[0] if rates else None

    def get_recent_funding_rates(self, count: int, symbol: str | None = None) -> list[float]:
        return self._market.of(symbol).funding_rates(count)

    def get_volume_24h(self, resolution: str | None = None, symbol: str | None = None) -> float | None:
        """The turnover in USD of the 24 hours up to the bar's close."""
        return self._market.of(symbol).volume_24h(resolution)

    get_volume24h = get_volume_24h

    def get_pool_series(self, name: str) -> PoolSeries:
        """The latest window of a series in `required_pools`, as it was available when the current bar closed."""
        return pool_series(self._market, name)

    # Settings and notes

    def get_param(self, key: str, default_value: Any = None) -> Any:
        return self._params.get(key, default_value)

    def get_config(self) -> dict[str, Any]:
        """The config's `strategy.params`, as written."""
        return self._config

    def set_position_tag(self, position_id: str, tag: str) -> None:
        text = arguments.label("tag", tag)
        if held := self._holding(position_id):
            self.submit(SetTag(held.id, text))

    def set_position_display(self, position_id: str, data: Mapping[str, Any]) -> None:
        """Give the position's values for the strategy's `backtest_columns`."""
        if held := self._holding(position_id):
            self.submit(SetDisplay(held.id, arguments.plain_data(dict(data))))

    def emit_event(self, type: str, data: Any = None) -> None:
        self.submit(EmitEvent(arguments.label("type", type), arguments.plain_data(data)))

    def set_reason(self, reason: str | None) -> None:
        """Say why the strategy acts or waits, for `livebot status`."""
        self.reason = None if reason is None else str(reason)[: arguments.LONGEST_LABEL]

    def _holding(self, position_id: object) -> Holding | None:
        if position_id is None:
            return next(iter(self.book.positions.values()), None)
        if not isinstance(position_id, str):  # or a stop would silently go unset
            raise TypeError(f"position_id must be the id of a position, not {position_id!r}.")
        return self.book.positions.get(position_id)

    def _open(self, side: Side, size_usd: float, terms: EntryTerms) -> str:
        size, checked = arguments.positive("size_usd", size_usd), _checked(**terms)
        if self._market.close is None:
            raise RuntimeError("A market order needs a price, and there is no bar yet. Open positions in on_bar.")
        position_id = self.book.new_id("p")
        self.submit(OpenPosition(position_id, side, size, *checked))
        return position_id

    def _place(
        self,
        kind: Literal["limit", "stop"],
        side: OrderSide,
        price: float,
        amount: float,
        terms: EntryTerms,
        post_only: bool,
    ) -> str:
        side, price, amount = (
            arguments.order_side(side),
            arguments.positive("price", price),
            arguments.positive("amount_usd", amount),
        )
        stop, target, tag = _checked(**terms)
        order_id = self.book.new_id("o")
        self.submit(PlaceOrder(order_id, kind, side, price, amount, stop, target, tag, post_only))
        return order_id

    def _close_oldest(self, side: Side) -> None:
        held = next((held for held in self.book.positions.values() if held.side == side), None)
        if held is None:
            raise RuntimeError(f"There is no {side} position to close.")
        self.submit(ClosePosition(held.id))


def _checked(
    stop_loss: object = None,
    take_profit: object = None,
    stop_loss_reason: object = None,
    take_profit_reason: object = None,
    tag: object = None,
    **unknown: object,
) -> tuple[Level | None, Level | None, str | None]:
    if unknown:
        raise TypeError(f"An entry takes no {next(iter(unknown))!r}. It takes {', '.join(EntryTerms.__annotations__)}.")
    return (
        None if stop_loss is None else arguments.level("stop_loss", stop_loss, stop_loss_reason),
        None if take_profit is None else arguments.level("take_profit", take_profit, take_profit_reason),
        None if tag is None else arguments.label("tag", tag),
    )
