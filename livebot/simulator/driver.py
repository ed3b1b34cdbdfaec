"""A venue, with the methods that a test or a demo calls to move its market and act on its account."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from copy import copy
from decimal import Decimal
from typing import Any, Literal
from zlib import crc32

from livebot.simulator.bars import BarLike, Path, bar_path, values
from livebot.simulator.clock import Clock
from livebot.simulator.engine.account import MarginAccount, money
from livebot.simulator.engine.collateral import Collateral
from livebot.simulator.engine.instrument import Instrument, Number, decimal
from livebot.simulator.engine.market import Market
from livebot.simulator.engine.matching import Engine
from livebot.simulator.engine.records import ZERO, Forced, Leg, Order, Side
from livebot.simulator.engine.rules import DAY
from livebot.simulator.engine.tape import PERIODS, Tape
from livebot.simulator.faults.injector import Faults
from livebot.simulator.quirks import Quirks
from livebot.simulator.transport.gateway import Gateway
from livebot.simulator.transport.network import Network
from livebot.simulator.venues import VENUES
from livebot.simulator.view import Direction, VenueView
from livebot.simulator.wire.connections import Hub
from livebot.simulator.wire.rate_limits import Throttle


class NoHedgeMode(ValueError):
    pass


class Simulator(VenueView):
    """One venue with one account. Where a method's `symbol` is left out, it means the first, unless it says all.

    Nothing moves by itself: prices change and bars close when told to.
    """

    def __init__(
        self,
        venue: str = "binanceusdm",
        symbols: Mapping[str, Number] | Iterable[str | Instrument] = ("BTCUSDT", "ETHUSDT"),
        *,
        timeframe: str = "1m",
        history: int = 1_000,
        hedge: bool = False,
        leverage: int = 20,
        balance: Number = 10_000,
        collateral: Mapping[str, Number | Collateral] | None = None,
        multi_assets: bool | None = None,
        isolated: bool = False,
        maker_rate: Number = "0.0002",
        taker_rate: Number = "0.0004",
        slippage: Number = 0,
        funding_rate: Number = 0,
        quirks: Quirks | None = None,
        seed: int = 0,
        wall: Callable[[], float] = time.time,
        head_start: float = 0,
        round_trip: float = 0,
        rate_limits: bool = True,
    ) -> None:
        if venue not in VENUES:
            raise ValueError(f"There is no simulator for {venue!r}. Use one of {', '.join(VENUES)}.")
        if timeframe not in PERIODS:
            raise ValueError(f"{timeframe!r} is not a timeframe. Use one of {', '.join(PERIODS)}.")
        if hedge and not VENUES[venue].hedges:
            raise NoHedgeMode(f"{venue} has no hedge mode.")
        self.venue = venue
        self.api_key, self.api_secret = VENUES[venue].api_key, VENUES[venue].api_secret
        self.api_passphrase = VENUES[venue].api_passphrase
        self.quirks = quirks = quirks or Quirks()
        self.clock = Clock(wall, head_start)
        self.period = PERIODS[timeframe]
        self.hub = Hub()
        self.throttle = Throttle(quirks.requests_before_ban, scale=1 if rate_limits else 1_000)
        self.faults = Faults(self.clock, self.hub, self.throttle, seed, quirks.provisional_seconds)
        account = MarginAccount(decimal(balance), decimal(maker_rate), decimal(taker_rate))
        for coin, held in (collateral or {}).items():
            account.coins[coin] = copy(held) if isinstance(held, Collateral) else Collateral.of(held)
        if multi_assets is None:
            multi_assets = bool(collateral)
        account.pooled = not isolated and (multi_assets or VENUES[venue].always_pools)
        self.engine = Engine(self.clock, VENUES[venue].rules(quirks), quirks, account, decimal(slippage))
        self.dialect = VENUES[venue](self.engine, self.faults, self.hub, self.throttle)
        self.engine.observers.append(self.dialect.account_stream.on_order)
        self._gateway = Gateway(self.dialect, round_trip)
        self.network = Network(self._gateway)
        self.requests = self._gateway.log
        self._seed, self._history = seed, history
        self._settings: dict[str, Any] = {
            "hedge": hedge,
            "isolated": isolated,
            "leverage": leverage,
            "funding_rate": decimal(funding_rate),
        }
        start = self.clock.now()
        prices = symbols if isinstance(symbols, Mapping) else {}
        for item in symbols:
            self._add(Instrument.of(item, prices.get(item)) if isinstance(item, str) else item, start)
        if not self.engine.markets:
            raise ValueError("A simulator needs at least one symbol.")

    def serve(self, port: int = 0) -> AbstractAsyncContextManager[str]:
        """Serve on loopback from the running loop: `async with sim.serve() as url`."""
        from livebot.simulator.transport.server import serve  # aiohttp is slow to import, and virtual time needs none

        return serve(self._gateway, port)

    def exchange_config(self, url: str) -> dict[str, str]:
        """The `exchange` section of a bot's config that trades here."""
        return {"id": self.venue, "base_url": url} | ({"account": self.api_key} if self.dialect.wallet_signs else {})

    @property
    def secrets(self) -> dict[str, str]:
        """The environment of a bot that trades here."""
        keys = {"KEY": self.api_key, "SECRET": self.api_secret, "PASSPHRASE": self.api_passphrase}
        return {f"LIVEBOT_API_{name}": value for name, value in keys.items() if value}

    # Prices and bars

    def trade_at(
        self, price: Number, symbol: str | None = None, *, liquidity: Number | None = None, gap: bool = False
    ) -> None:
        """Move the price through every level on the way or, with `gap`, in one jump.

        Resting limit orders get at most `liquidity` between them, unless a stop beyond them fires.
        """
        market = self.market(symbol)
        self._move(market, price, gap=gap, liquidity=None if liquidity is None else decimal(liquidity))
        self.dialect.on_price(market)

    def move_mark(self, price: Number, symbol: str | None = None) -> None:
        """Move the mark price alone, which then keeps its distance from the last price. No bar shows it."""
        market = self.market(symbol)
        market.premium = decimal(price) - market.price
        self.engine.move(market, market.price, gap=True, liquidity=ZERO)
        self.dialect.on_ticker(market)

    def close_bar(self, price: Number | None = None, symbol: str | None = None, *, volume: float | None = None) -> None:
        """Close the forming bar of one symbol or of all, after a last trade at `price` if there is one."""
        markets = [market for market in self._markets(symbol) if market.instrument.status != "delisted"]
        if price is not None:
            for market in markets:
                self._move(market, price)
        for market in markets:
            self._close(market, volume)

    def play_bar(self, bar: BarLike, symbol: str | None = None, *, path: Path | None = None) -> None:
        """Jump to the open, trade through both extremes to the close, and close the bar."""
        market = self.market(symbol)
        for quarter, price in enumerate(bar_path(bar, path)):
            self.clock.advance_to(market.tape.start + quarter * self.period // 4)
            self._move(market, price, gap=not quarter)
        self._close(market, values(bar)[4])

    def set_history(self, bars: Sequence[BarLike], symbol: str | None = None) -> None:
        """Make these the bars before the forming one, whatever their own times, and their last close the price."""
        market = self.market(symbol)
        market.tape.replace_history([values(bar) for bar in bars])
        market.price = market.instrument.on_tick(values(bars[-1])[3])

    def hide_bars(self, first: int, last: int, symbol: str | None = None) -> None:
        """Leave a hole in the REST history of one symbol or all, from one open time to another."""
        for market in self._markets(symbol):
            market.tape.holes.append((first, last))

    def silence_bars(self, symbol: str | None = None) -> None:
        """Forget the kline subscriptions of one symbol or all, without a message. Subscribing again restores them."""
        for market in self._markets(symbol):
            for interval in self.dialect.kline_periods:
                self.hub.subscribers.pop(self.dialect.kline_topic(market.symbol, interval), None)

    def set_depth(self, quantity: Number | None, symbol: str | None = None) -> None:
        """Let each taker order fill at most this much."""
        self.market(symbol).depth = None if quantity is None else decimal(quantity)

    def public_liquidation(self, side: Side, quantity: Number, symbol: str | None = None) -> None:
        """Somebody else is liquidated, by an order on `side`."""
        self.dialect.on_public_liquidation(self.market(symbol), side, decimal(quantity))

    # What the operator and the venue do to the account

    def manual_order(
        self,
        side: Side,
        quantity: Number,
        symbol: str | None = None,
        *,
        price: Number | None = None,
        trigger: Number | None = None,
        reduce_only: bool = False,
        client_id: str = "",
    ) -> Order:
        """An order from the venue's own app. In hedge mode, `side` and `reduce_only` pick the position."""
        market = self.market(symbol)
        leg: Leg = "net" if not market.hedge else "long" if (side == "buy") != reduce_only else "short"
        order = Order(
            symbol=market.symbol,
            side=side,
            quantity=decimal(quantity),
            price=None if price is None else decimal(price),
            trigger=None if trigger is None else decimal(trigger),
            rising=trigger is not None and decimal(trigger) > market.price,
            leg=leg,
            reduce_only=reduce_only,
            client_id=client_id,
            origin="manual",
        )
        self.engine.place(order)
        return order

    def cancel(self, order: Order, *, by: Literal["manual", "venue"] = "manual", silently: bool = False) -> None:
        self.dialect.muted = silently
        try:
            self.engine.cancel(order, by)
        finally:
            self.dialect.muted = False

    def liquidate(self, symbol: str | None = None, direction: Direction | None = None) -> None:
        self._force("liquidation", symbol, direction)

    def deleverage(self, quantity: Number, symbol: str | None = None, direction: Direction | None = None) -> None:
        self._force("adl", symbol, direction, decimal(quantity))

    def pay_funding(self, rate: Number, symbol: str | None = None) -> None:
        """Charge funding now, on one symbol or all. Longs pay a positive rate."""
        for market in self._markets(symbol):
            self._fund(market, decimal(rate), self.clock.now())

    def transfer(self, amount: Number, coin: str = "USDT") -> None:
        """Move money into the account or, if negative, out of it."""
        self.dialect.account_stream.on_transfer(self.engine.account.transfer(coin, decimal(amount), self.clock.tick()))

    def revalue(self, coin: str, price: Number) -> None:
        """Change what a coin of collateral is worth. No event tells of it."""
        self.engine.account.coins[coin].price = decimal(price)

    def cap_leverage(self, most: int | None) -> None:
        """Refuse to set a higher leverage, although the brackets allow it."""
        self.engine.account.leverage_cap = most

    def restrict_to_exits(self, restricted: bool = True) -> None:
        """Make the whole account reduce-only, which the market list does not show."""
        self.engine.account.exits_only = restricted

    def list_symbol(self, instrument: Instrument) -> None:
        self.dialect.on_listing(self._add(instrument, self.forming_since))

    def change_rules(self, symbol: str | None = None, **rules: Any) -> None:
        """Change fields of the `Instrument`, such as `tick`, `max_market_quantity`, `status` or `delists_at`."""
        market = self.market(symbol)
        market.adopt(self.dialect.fit(market.instrument.changed(**rules)))
        if rules.keys() & {"status", "delists_at", "brackets"}:
            self.dialect.on_listing(market)

    def delist(self, symbol: str | None = None) -> None:
        """Orders expire, positions are settled at the last price, and the bars stop."""
        self.change_rules(symbol, status="delisted", delists_at=self.clock.now())
        self.engine.expire_all(self.market(symbol), "delisting")
        self._force("delisting", symbol, None)

    def keep_history(self, days: float) -> None:
        """Shorten how far back fills and filled orders can be read."""
        self.engine.history.fill_retention = int(days * DAY)

    def restart_venue(self) -> None:
        """Sockets drop, and orders that have ended are found in history only."""
        self.engine.history.just_ended.clear()
        self.faults.disconnect()

    def end_session(self, *, silently: bool = False) -> None:
        """The private stream's listen key or login lapses."""
        self.dialect.end_session(silently=silently)

    def replay_events(self, count: int = 100) -> None:
        """Send the latest order, fill and position events again."""
        for topic, text in list(self.dialect.recent)[-count:]:
            self.dialect.broadcast(topic, text)

    def announce_cancel(self, order: Order) -> None:
        """Send a stray "cancelled" event for an order, and change nothing."""
        self.dialect.announce_cancel(order)

    def _add(self, instrument: Instrument, start: int) -> Market:
        instrument = self.dialect.fit(instrument)
        tick = instrument.tick_at(instrument.price)
        phase = crc32(f"{self._seed}{instrument.symbol}".encode()) % 6283 / 1000
        tape = Tape(float(instrument.price), float(tick), self.period, start, self._history, phase)
        market = self.engine.markets[instrument.symbol] = Market(instrument, tape, **self._settings)
        return market

    def _move(self, market: Market, price: Number, *, gap: bool = False, liquidity: Decimal | None = None) -> None:
        target = market.instrument.on_tick(price)
        market.tape.trade(float(target), 1, gap=gap)
        self.engine.move(market, target, gap=gap, liquidity=liquidity)

    def _close(self, market: Market, volume: float | None) -> None:
        end, funding_due = market.tape.end, market.next_funding
        self.clock.advance_to(end)
        market.tape.close(self.clock.seconds(), volume)
        for due in range(funding_due, end + 1, market.funding_period):
            self._fund(market, market.funding_rate, due)
        for order in [order for order in market.orders.values() if 0 < order.good_till <= end]:
            self.engine.end(order, "expired", "deadline")
        self.dialect.on_bar(market)
        if end >= (market.instrument.delists_at or end + 1) and market.instrument.status != "delisted":
            self.delist(market.symbol)

    def _fund(self, market: Market, rate: Decimal, due: int) -> None:
        market.note_funding(due, rate)
        for position in self._held(market, None) if rate else ():
            amount = money(-position.size * market.mark * rate)
            basis = {"size": position.size, "price": market.mark, "rate": rate}
            payment = self.engine.account.pay("funding", market.symbol, amount, due, 0, **basis)
            self.dialect.account_stream.on_funding(market, payment)

    def _force(
        self, why: Forced, symbol: str | None, direction: Direction | None, quantity: Decimal | None = None
    ) -> None:
        for position in self._held(self.market(symbol), direction):
            self.engine.force_close(position, why, quantity, None)
