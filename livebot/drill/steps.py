"""The operations that the bot relies on. Each returns what it saw, or raises `StepFailed`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from decimal import Decimal
from pathlib import Path

from msgspec.structs import replace

from livebot.config import Config
from livebot.drill.orders import DrillOrders, StepFailed, describe, eventually, figure, required
from livebot.drill.record import DrillRecord
from livebot.drill.streams import Streams, streaming
from ports.exchange import Exchange
from ports.execution import Cause, Fill, OrderOrigin, OrderReport, OrderRequest, Rejected

# Distances from the last price. Nothing should trade there in the seconds that a drill takes.
NEAR, FAR = 0.02, 0.03

Opener = Callable[[], AbstractAsyncContextManager[Exchange]]


class Steps:
    orders: DrillOrders
    streams: Streams
    hedge: bool
    entry: OrderReport
    stop: OrderRequest
    take_profit: OrderRequest
    _rung: OrderRequest

    def __init__(
        self, config: Config, opener: Opener, record: DrillRecord, path: Path, size: Decimal, tokens: Iterator[str]
    ) -> None:
        self.record, self.size = record, size
        self._config, self._opener, self._path, self._tokens = config, opener, path, tokens
        self._life = AsyncExitStack()

    async def aclose(self) -> None:
        await self._life.aclose()

    def check_alone(self) -> None:
        """Exits are sized for the drill's position, so it goes no further once something else has traded."""
        own = self.record.order_ids()
        for fill in self.streams.fills:
            if fill.order_id not in own and fill.client_id not in self.record.orders:
                raise StepFailed(f"a {fill.side} of {figure(fill.quantity)} has filled that the drill did not ask for")

    async def connect(self) -> str:
        exchange = await self._life.enter_async_context(self._opener())
        self.orders = DrillOrders(exchange, self.record, self._path, self._tokens)
        self.streams = streams = await self._life.enter_async_context(streaming(self.orders, self._config.timeframe))
        await streams.expect(lambda: streams.connected, "the private stream does not connect")
        await streams.expect(lambda: streams.history is not None, "the market stream or the candles cannot be had")
        if not streams.history:
            raise StepFailed("the venue has no candles for the symbol")
        return f"both streams are up, and {len(streams.history)} candles are loaded"

    async def settings(self) -> str:
        config, port, symbol = self._config, self.orders.port, self.record.symbol
        # The margin mode is only read, since on some venues it is the whole account's.
        hedge = len(config.directions) > 1
        if fault := await port.prepare(symbol, hedge=hedge, leverage=config.leverage, margin=None):
            raise StepFailed(fault)
        found, funds = await port.settings(symbol), await port.margin(port.rules(symbol).settle)
        self.hedge = found.hedge
        mode = "hedge" if found.hedge else "one-way"
        return f"{mode} mode, {found.margin} margin, {found.leverage:g}x, {funds.balance:,.2f} {funds.currency}"

    async def place(self) -> str:
        self._rung = await self._rest_entry(FAR)
        return describe(self._rung)

    async def reprice(self) -> str:
        await self.withdraw(self._rung)
        self._rung = await self._rest_entry(NEAR)
        return f"cancelled, then {describe(self._rung)}"

    async def cancel(self) -> str:
        await self.withdraw(self._rung)
        await self.orders.seen(
            self._rung, lambda report: report.status == "done", "a look-up does not show it cancelled"
        )
        await self._expect_listed()
        return "nothing filled, and a look-up by client id still finds it"

    async def market_entry(self) -> str:
        """Sends the entry only. Its fills are checked later, once the stop is in place."""
        order = self.orders.order("market", self.size, exit=False)
        self.entry = await self.orders.trade(order)
        return describe(order)

    async def place_stop(self) -> str:
        self.stop = await self.orders.rest(await self.exit_at(-FAR))
        await self._expect_listed(self.stop)
        return describe(self.stop)

    async def fills(self) -> str:
        streamed = await self._confirm(self.entry)
        port, symbol = self.orders.port, self.record.symbol

        async def named() -> bool:
            return await port.identify(symbol, self.entry.order_id) == OrderOrigin(self.entry.request.client_id)

        await eventually(named, "the fill cannot be traced to the order's client id")
        await self._expect_held(self.size)
        return f"{streamed}; stream, history and position agree"

    async def move_stop(self) -> str:
        orders, old, new = self.orders, self.stop, await self.exit_at(-NEAR)
        if orders.port.traits.amends_stops:
            new = replace(old, price=new.price)
            await orders.amend(new)
            how = "amended in place"
        elif isinstance(result := await orders.attempt(new), Rejected) and result.cause is Cause.NOTHING_TO_REDUCE:
            await self.withdraw(old)
            new = await orders.rest(await self.exit_at(-NEAR))
            how = "WITH A GAP: the venue refuses two stops, so the old one has to go first"
        else:
            required(result)
            await self.withdraw(old)
            how = "placed before the old one was cancelled"
        self.stop = new
        await self._expect_listed(new)
        return f"{describe(new)}, {how}"

    async def place_take_profit(self) -> str:
        self.take_profit = await self.orders.rest(await self.exit_at(FAR))
        await self._expect_listed(self.stop, self.take_profit)
        return describe(self.take_profit)

    async def restart(self) -> str:
        await self._life.aclose()
        await self.connect()
        await self._expect_listed(self.stop, self.take_profit)
        await self._expect_held(self.size)
        for order in self.stop, self.take_profit:
            await self.orders.seen(order, lambda report: report.status == "open", f"a look-up misses the {order.kind}")
        await self._read_fills(self.entry)
        return "new connections find the position, its fill, the stop and the take-profit"

    async def close(self) -> str:
        streamed = await self._confirm(await self.orders.trade(self.orders.order("market", self.size, exit=True)))
        await self._expect_held(Decimal(0))
        return f"{streamed}; the position is flat"

    async def cancel_exits(self) -> str:
        for order in self.stop, self.take_profit:
            await self.withdraw(order)
        await self._expect_listed()
        return "no order is left"

    async def exit_at(self, share: float, quantity: Decimal | None = None) -> OrderRequest:
        """A stop if the share is negative, and otherwise a take-profit."""
        price = await self.orders.away(share)
        return self.orders.order("stop" if share < 0 else "take_profit", quantity or self.size, price, exit=True)

    async def _rest_entry(self, share: float) -> OrderRequest:
        order = await self.orders.rest(
            self.orders.order("limit", self.size, await self.orders.away(-share), exit=False)
        )
        await self._expect_listed(order)
        return order

    async def withdraw(self, order: OrderRequest) -> None:
        if (await self.orders.cancel(order)).filled:
            raise StepFailed(f"the market reached the {describe(order)}. Try again when it is calmer")

    async def _expect_listed(self, *orders: OrderRequest) -> None:
        """The venue lists these orders of the drill's, as they were asked for, and no others."""

        async def agrees() -> bool:
            listed = {report.request for report in await self.orders.listed()}
            return {order for order in listed if order.client_id in self.record.orders} == set(orders)

        expected = " and ".join(map(describe, orders)) or "none of the drill's"
        await eventually(agrees, f"the open orders are not as expected ({expected})")

    async def _expect_held(self, size: Decimal) -> None:
        async def agrees() -> bool:
            return await self.orders.held() == size

        await eventually(agrees, f"the position does not read {figure(size)}")

    async def _confirm(self, report: OrderReport) -> str:
        """The stream and the history tell of the same trades. Otherwise a bot would book each of them twice."""
        streams, order_id = self.streams, report.order_id
        await streams.expect(lambda: _total(streams.fills_of(order_id)) == report.filled, "no fill came on the stream")
        streamed, read = streams.fills_of(order_id), await self._read_fills(report)
        if _essence(streamed) != _essence(read):
            raise StepFailed(f"the stream and the history differ: {_essence(streamed)} and {_essence(read)}")
        price = sum(fill.price * fill.quantity for fill in read) / report.filled
        return f"{describe(report.request)} filled at {float(price):.8g}, fee {float(sum(f.fee for f in read)):.4g}"

    async def _read_fills(self, report: OrderReport) -> list[Fill]:
        async def read() -> list[Fill]:
            own = [fill for fill in await self.orders.fills() if fill.order_id == report.order_id]
            return own if _total(own) == report.filled else []

        return await eventually(read, "the history does not show the fill")


def _total(fills: list[Fill]) -> Decimal:
    return sum((fill.quantity for fill in fills), Decimal(0))


def _essence(fills: list[Fill]) -> list[tuple[object, ...]]:
    return sorted((fill.trade_id, fill.side, fill.leg, figure(fill.quantity), figure(fill.price)) for fill in fills)
