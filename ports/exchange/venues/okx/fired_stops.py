"""What became of a stop that has fired. It only sends orders, its children, and is done once each of those is."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from ports.exchange.adapter.validation import valid_report
from ports.exchange.connection.ccxt_bridge import Ccxt
from ports.exchange.connection.messages import Json
from ports.exchange.venues.okx import parse
from ports.execution import OrderReport
from ports.rules import ZERO

T = TypeVar("T")

_REMEMBERED = 1_000


def with_children(algo: Json, stop: OrderReport, children: Sequence[OrderReport | None]) -> OrderReport:
    """None stands for a child of which nothing is known."""
    known = [valid_report(child) for child in children if child]
    sending = algo["state"] == "partially_effective" or not children
    done = not sending and all(child and child.status == "done" for child in children)
    return replace(
        stop,
        status="done" if done else "firing",
        filled=sum((child.filled for child in known), ZERO),
        time=max(report.time for report in (stop, *known)),
        reason=next((child.reason for child in known if child.reason), ""),
    )


class FiredStops:
    """Joins the events of a stop and of its children, which come on two sockets and in any order."""

    def __init__(self, ccxt: Ccxt) -> None:
        self._ccxt = ccxt
        self._fired: dict[str, Json] = {}  # by algo id
        self._ended: dict[str, OrderReport] = {}  # children, by order id

    def on_algo(self, row: Json) -> OrderReport:
        stop = parse.algo_order(self._ccxt, row)
        if stop.status != "firing":
            return stop
        _remember(self._fired, row["algoId"], row)
        return with_children(row, stop, [self._ended.get(child) for child in parse.child_ids(row)])

    def on_child(self, row: Json) -> OrderReport | None:
        child = parse.plain_order(self._ccxt, row)
        if child.status != "done":
            return None
        _remember(self._ended, child.order_id, child)
        return self.on_algo(self._fired[row["algoId"]]) if row["algoId"] in self._fired else None


def _remember(records: dict[str, T], key: str, record: T) -> None:
    records[key] = record
    if len(records) > _REMEMBERED:
        del records[next(iter(records))]
