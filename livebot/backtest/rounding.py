"""Commands rounded to a venue's tick and lot step, for a backtest that is compared with a bot's real trades."""

from msgspec.structs import replace

from livebot.book.book import Book
from livebot.book.commands import (
    ClosePosition,
    Command,
    Level,
    OpenPosition,
    PlaceOrder,
    RepriceOrder,
    SetStopLoss,
    SetTakeProfit,
)
from ports.rules import MarketRules, exact


def in_steps(amount_usd: float, price: float, rules: MarketRules) -> float:
    return float(rules.quantity_for(amount_usd, exact(price))) * price


def rounded(command: Command, rules: MarketRules, book: Book) -> Command:
    def on_tick(price: float) -> float:
        return float(rules.round_price(price))

    def level(asked: Level | None) -> Level | None:
        return asked and Level(on_tick(asked.price), asked.reason)

    match command:
        case OpenPosition():
            return replace(command, stop=level(command.stop), take_profit=level(command.take_profit))
        case PlaceOrder():
            price = on_tick(command.price)
            return replace(command, price=price, stop=level(command.stop), take_profit=level(command.take_profit))
        case RepriceOrder():
            return replace(command, price=on_tick(command.price))
        case SetStopLoss() | SetTakeProfit():
            return replace(command, level=level(command.level))
        case ClosePosition() if command.fraction < 1 and (held := book.positions.get(command.position_id)):
            size = in_steps(held.size_usd * command.fraction, held.entry_price, rules)
            return replace(command, fraction=min(size / held.size_usd, 1.0))
    return command
