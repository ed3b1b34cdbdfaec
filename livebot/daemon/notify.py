"""Alerts about the process itself, which may have no venue clock to date them by."""

import time
from typing import Literal, get_args

from ports.records import Alert, AlertSink

Kind = Literal[
    "bot_failed",
    "exchange_unreachable",
    "host_frozen",
    "log_dropped",
    "pool_unreadable",
    "reload_failed",
    "service_failed",
    "start_delayed",
    "state_folder_lost",
    "strategy_changed",
    "strategy_not_captured",
    "strategy_not_loaded",
    "symbol_unlisted",
    "unclean_stop",
]
KINDS = get_args(Kind)


def notify(alerts: AlertSink, kind: Kind, message: str, command: str | None = None) -> None:
    alerts.send(Alert(kind, message, int(time.time() * 1000), command=command))
