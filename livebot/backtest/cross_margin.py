"""Liquidation of an account whose runners share their margin, where no one position's price shows the danger."""

from collections.abc import Mapping, Sequence

import numpy as np

from livebot.backtest.account import BacktestAccount, PriceBounds
from livebot.backtest.adverse_moves import loss_on
from livebot.backtest.runner import BacktestRunner
from livebot.data.dataset import Candles, SymbolData


def bounds_of(bars: Candles) -> PriceBounds:
    gaps = np.abs(bars.open[1:] - bars.close[:-1])
    return PriceBounds(
        float(bars.high.max(initial=0)), float((bars.high - bars.low).max(initial=0) + gaps.max(initial=0))
    )


def liquidate_at_worst(
    account: BacktestAccount,
    by_symbol: Mapping[str, Sequence[BacktestRunner]],
    data: Mapping[str, SymbolData],
    time: int,
) -> None:
    """After a tick's fills, put every symbol at its bar's worst price at once, as in a market-wide wick."""
    legs = {member: member.leg() for member in account.active}
    if not any(leg.quantity for leg in legs.values()):
        return
    loss, worst = 0.0, {}
    for symbol, own in by_symbol.items():
        for bar in data[symbol].bars.between(time, time + 1):
            loss += loss_on(bar, [runner.adverse for runner in own])
            worst[symbol] = bar.low if sum(runner.broker.summary.quantity for runner in own) > 0 else bar.high
    surplus = account.balance + sum(leg.surplus for leg in legs.values())
    if surplus <= loss:
        share = max(surplus, 0) / loss if loss else 0.0  # of the way from the closes to the worst prices
        for leg in legs.values():
            leg.price += (worst.get(leg.symbol, leg.price) - leg.price) * share
        account.liquidate(legs, time, time)
