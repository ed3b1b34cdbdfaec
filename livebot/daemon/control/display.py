"""A bot's status as text for a person."""

from collections.abc import Iterator, Sequence
from typing import Any

from livebot.redaction import printable

_COLUMNS = ("RUNNER", "PRICE", "POSITION", "ENTRY", "PNL", "STOP", "COVERED", "ENTRIES", "STATE")


def describe(status: dict[str, Any]) -> str:
    health = "starting" if not status["ready"] else "needs attention" if status["faults"] else "healthy"
    lines = [f"{status['name']} ({status['mode']} on {status['venue']}, process {status['pid']}): {health}"]
    account_read = status["ready"] or bool(status["balance"])
    if account_read:
        lines.append(
            f"Balance {status['balance']:,.2f}   equity {status['equity']:,.2f}   today {status['day_result']:+,.2f}"
        )
        if (used := status.get("margin_used_pct")) is not None:  # a bot of an older release may be answering
            lines[-1] += f"   margin used {used:.0f}%"
    lines += [f"Fault: {fault}" for fault in status["faults"]]
    if runners := status["runners"]:
        lines += ["", *_table([_COLUMNS, *(_row(runner, account_read) for runner in runners)])]
    if notes := [f"{runner['runner']}: {note}" for runner in runners for note in _notes(runner)]:
        lines += ["", *notes]
    return "\n".join(printable(line.replace("\n", " ")) for line in lines)


def _row(runner: dict[str, Any], account_read: bool) -> tuple[str, ...]:
    positions = runner["positions"]
    size = sum(position["quantity"] for position in positions)
    cost = sum(position["quantity"] * position["entry_price"] for position in positions)
    stops = sorted({order["price"] for order in runner["orders"] if order["role"] == "stop"})
    return (
        runner["runner"],
        _number(runner["price"]),
        _number(runner["quantity"]) if size else "flat" if account_read else "unknown",
        _number(cost / size if size else None),
        f"{sum(position['pnl'] for position in positions):+,.2f}" if size else "-",
        " ".join(map(_number, stops)) or "-",
        "-" if not size else "NO" if runner["uncovered"] else "yes",
        str(sum(order["role"] == "entry" for order in runner["orders"])),
        "halted" if runner["halt"] else "waiting" if runner["blocked"] else "trading",
    )


def _notes(runner: dict[str, Any]) -> Iterator[str]:
    if runner["halt"]:
        yield f"halted until `livebot resume`: {runner['halt']}"
    if runner["blocked"] and runner["blocked"] != runner["halt"]:
        yield f"entries wait: {runner['blocked']}"
    for position in runner["positions"]:
        for level in position.get("watched", ()):  # a bot of an older release may be answering
            price = _number(position["stop_loss" if level == "stop" else level])
            yield f"the {level.replace('_', '-')} at {price} rests on no order: it works only while the bot runs"
    if liquidation := runner.get("liquidation_price"):
        yield f"liquidation at {liquidation:.6g}"
    if runner["reason"]:
        yield f"strategy says: {runner['reason']}"
    if runner["figures"]:
        yield ", ".join(f"{name} = {_number(value)}" for name, value in runner["figures"].items())


def _number(value: float | str | None) -> str:
    return "-" if value is None else value if isinstance(value, str) else f"{value:.8g}"


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
