"""A bot's status as text for a person. What a saved state or an older release does not give is shown as `-`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from livebot.redaction import printable

Status = dict[str, Any]

_RUNNERS = ("RUNNER", "PRICE", "POSITION", "ENTRY", "PNL", "STOP", "TAKE-PROFIT", "COVERED", "ENTRIES", "STATE")
_POSITIONS = ("RUNNER", "ID", "SIDE", "SIZE", "ENTRY", "PNL", "STOP", "TAKE-PROFIT", "LIQUIDATION", "TAG")
_BOTS = ("BOT", "MODE", "VENUE", "STATE", "EQUITY", "TODAY", "OPEN", "UNCOVERED", "NOTE")


def describe(status: Status) -> str:
    process = f", process {status['pid']}" if "pid" in status else ""
    lines = [f"{status['name']} ({status['mode']} on {status['venue']}{process}): {_condition(status)}"]
    if "saved_at" in status:
        lines.append(f"This is its last saved state, of {_moment(status['saved_at'])}. The exchange was not asked.")
    elif status.get("outage"):
        lines.append(f"The exchange cannot be read, so this is what was last seen: {status['outage']}")
    if _knows_balance(status):
        lines.append(
            f"Balance {status['balance']:,.2f}   equity {status['equity']:,.2f}   today {status['day_result']:+,.2f}"
        )
        if (used := status.get("margin_used_pct")) is not None:  # a bot of an older release may be answering
            lines[-1] += f"   margin used {used:.0f}%"
    lines += [f"Fault: {fault}" for fault in status["faults"]]
    runners = status["runners"]
    if universe := status.get("universe"):
        lines += [f"Universe, as of {_moment(universe['time'])}: {', '.join(universe['symbols']) or 'empty'}"]
        lines += universe["notes"]
    lines += _table(_RUNNERS, [_runner_row(runner, status) for runner in runners])
    lines += _table(_POSITIONS, [_position_row(runner, held) for runner in runners for held in runner["positions"]])
    if notes := [f"{runner['runner']}: {note}" for runner in runners for note in _notes(runner)]:
        lines += ["", *notes]
    return _text(lines)


def describe_several(statuses: Iterable[Status]) -> str:
    return _text(_table(_BOTS, [*map(_bot_row, statuses)])[1:])


def _condition(status: Status) -> str:
    if "saved_at" in status:
        return "NOT RUNNING"
    if not status["ready"]:
        return "starting"
    if status["faults"] or status.get("outage"):
        return "needs attention"
    runners = status["runners"]
    counts = Counter("halted" if each["halt"] else "finishing" if each.get("finishing") else "" for each in runners)
    counts["without a stop"] = sum(bool(runner["uncovered"]) for runner in runners)
    notable = [f"{count} of {len(runners)} {state}" for state, count in counts.items() if state and count]
    return ", ".join(notable) or "healthy"


def _knows_balance(status: Status) -> bool:
    return bool(status.get("balance_read", status.get("ready")))


def _is_current(runner: Status, status: Status) -> bool:
    return "saved_at" not in status and not status.get("outage") and runner.get("reconciled", True)


def _bot_row(status: Status) -> tuple[str, ...]:
    if "runners" not in status:
        condition = "NOT RUNNING" if status["running"] is False else "unknown"
        return status["config"], "-", "-", condition, "-", "-", "-", "-", status["faults"][0].partition(". ")[0]
    runners, valued = status["runners"], _knows_balance(status)
    current = bool(runners) and all(_is_current(runner, status) for runner in runners)
    held = sum(bool(runner["positions"]) for runner in runners)
    return (
        status["name"],
        status["mode"],
        status["venue"],
        _condition(status),
        f"{status['equity']:,.2f}" if valued else "-",
        f"{status['day_result']:+,.2f}" if valued else "-",
        str(held) if current or held else "unknown",
        str(sum(bool(runner["uncovered"]) for runner in runners)) if current else "unknown",
        f"as saved at {_moment(status['saved_at'])}" if "saved_at" in status else next(iter(status["faults"]), ""),
    )


def _runner_row(runner: Status, status: Status) -> tuple[str, ...]:
    positions, orders, current = runner["positions"], runner["orders"], _is_current(runner, status)
    size = sum(position["quantity"] for position in positions)
    cost = sum(position["quantity"] * position["entry_price"] for position in positions)
    targets = [order["price"] for order in orders if order["role"] == "limit_exit"]
    entries = Counter(order["state"] == "held" for order in orders if order["role"] == "entry")
    return (
        runner["runner"],
        _number(runner.get("price")),
        _number(runner["quantity"]) if size else "flat" if current or "saved_at" in status else "unknown",
        _number(cost / size if size else None),
        _profit(positions),
        _levels(order["price"] for order in orders if order["role"] == "stop" and not order.get("ahead")),
        _levels([*targets, *(position["take_profit"] for position in positions)]),
        "-" if not size else "unknown" if not current else "NO" if runner["uncovered"] else "yes",
        f"{entries[False]} +{entries[True]} held" if entries[True] else str(entries[False]),
        "down" if "saved_at" in status else _state(runner),
    )


def _state(runner: Status) -> str:
    if runner["halt"]:
        return "halted"
    return "finishing" if runner.get("finishing") else "waiting" if runner["blocked"] else "trading"


def _position_row(runner: Status, held: Status) -> tuple[str, ...]:
    return (
        runner["runner"],
        held["id"],
        held["side"],
        _number(held["quantity"]),
        _number(held["entry_price"]),
        _profit([held]),
        _number(held["stop_loss"]),
        _number(held["take_profit"]),
        _number(runner.get("liquidation_price")),
        "FOREIGN" if held["foreign"] else held["tag"] or "-",
    )


def _notes(runner: Status) -> Iterator[str]:
    if runner["halt"]:
        yield f"halted until `livebot resume`: {runner['halt']}"
    if runner.get("finishing"):
        yield "pauses once its positions have ended"
    if runner.get("blocked") and runner["blocked"] != runner["halt"]:
        yield f"entries wait: {runner['blocked']}"
    for position in runner["positions"]:
        for level in position.get("watched", ()):
            price = _number(position["stop_loss" if level == "stop" else level])
            yield f"the {level.replace('_', '-')} at {price} rests on no order: it works only while the bot runs"
    if ahead := [order["price"] for order in runner["orders"] if order.get("ahead")]:
        yield f"stops rest ahead of their entries at {_levels(ahead)}"
    held = [order for order in runner["orders"] if order["state"] == "held"]
    for role, why in dict.fromkeys((order["role"], order["held_because"]) for order in held):
        prices = _levels(order["price"] for order in held if (order["role"], order["held_because"]) == (role, why))
        yield f"{role.replace('_', ' ')} at {prices} is held in the bot, not on the exchange: {why}"
    if runner.get("reason"):
        yield f"strategy says: {runner['reason']}"
    if runner.get("figures"):
        yield ", ".join(f"{name} = {_number(value)}" for name, value in runner["figures"].items())


def _profit(positions: list[Status]) -> str:
    return f"{sum(position['pnl'] for position in positions):+,.2f}" if positions and "pnl" in positions[0] else "-"


def _levels(prices: Iterable[float | None]) -> str:
    return " ".join(map(_number, sorted({price for price in prices if price}))) or "-"


def _moment(time: int) -> str:
    return f"{datetime.fromtimestamp(time // 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _number(value: float | str | None) -> str:
    return "-" if value is None else value if isinstance(value, str) else f"{value:.8g}"


def _table(headings: Sequence[str], body: Sequence[Sequence[str]]) -> list[str]:
    """The table's lines after a blank one, or no lines if it has no rows."""
    rows = [headings, *body]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    return ["", *lines] if body else []


def _text(lines: Iterable[str]) -> str:
    return "\n".join(printable(line.replace("\n", " ")) for line in lines)
