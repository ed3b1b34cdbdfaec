"""The account's margin as the venue values it, in each account mode."""

from decimal import Decimal

import pytest

from livebot.simulator import Collateral, Quirks
from ports.execution import SHARED_POOL, Margin, ReadFailed
from tests.support.exchange import ETH, Heard, Rewritten, open_on, opened, order, running, trading, until
from tests.support.virtual_time import in_virtual_time

BITCOIN = Collateral.of("0.1", price=60_000, ratio="0.95")
MODES = {
    "single asset": ("binanceusdm", {"balance": 10_000}, "USDT", 10_000),
    "single asset beside another": (
        "binanceusdm",
        {"collateral": {"USDC": 500}, "multi_assets": False},
        "USDT",
        10_000,
    ),
    "multi-assets": ("binanceusdm", {"balance": 100, "collateral": {"BTC": BITCOIN}}, SHARED_POOL, 5_800),
    "credits": ("binanceusdm", {"balance": 0, "collateral": {"BNFCR": 10_000}}, SHARED_POOL, 10_000),
    "cross": ("bybit", {"balance": 10_000}, SHARED_POOL, 10_000),
    "cross in USDC": ("bybit", {"balance": 0, "collateral": {"USDC": 10_000}}, SHARED_POOL, 10_000),
    "cross in bitcoin": ("bybit", {"balance": 0, "collateral": {"BTC": BITCOIN}}, SHARED_POOL, 5_700),
    "futures mode": ("okx", {"collateral": {"USDC": 500}, "multi_assets": False}, "USDT", 10_000),
    "futures mode, isolated": ("okx", {"isolated": True}, "USDT", 10_000),
    "multi-currency": ("okx", {"balance": 100, "collateral": {"BTC": BITCOIN}}, SHARED_POOL, 5_800),
    "isolated": ("bybit", {"collateral": {"USDC": 500}, "isolated": True}, "USDT", 10_000),
    "isolated, no totals": ("bybit", {"isolated": True, "quirks": Quirks(isolated_totals_blank="all")}, "USDT", 10_000),
}


@pytest.mark.parametrize(("venue", "settings", "pool", "balance"), MODES.values(), ids=MODES)
@in_virtual_time
async def test_margin_follows_results_but_not_open_profit(venue, settings, pool, balance):
    async with trading(venue, **settings) as (sim, port, heard):
        assert await port.margin("USDT") == Margin(pool, balance, balance)
        await port.place(order("market", 1))
        sim.trade_at(2400, ETH)
        held = await port.margin("USDT")
        assert held.balance == balance - sim.fees
        assert 0 < held.available < held.balance
        heard.balances.clear()
        await port.place(order("market", 1, reduces=True))
        await until(lambda: heard.balances)
        flat = await port.margin("USDT")
        assert flat.balance == sim.equity < balance - 100
        # Binance's stream has no total, so it names the asset, which is a call to read again.
        named = {"USDT": sim.wallet} if venue == "binanceusdm" else {pool: flat.balance}
        assert heard.balances.items() >= named.items()


@in_virtual_time
async def test_portfolio_margin_is_shared():
    async with opened("bybit", balance=0, collateral={"USDC": 10_000}) as (sim, _):
        portfolio = Rewritten(sim.network, {"REGULAR_MARGIN": "PORTFOLIO_MARGIN"})
        async with open_on(sim, transport=portfolio) as exchange:
            assert await exchange.port.margin("USDT") == Margin(SHARED_POOL, 10_000, 10_000)


@in_virtual_time
async def test_credits_count_even_if_the_account_does_not_report_multi_assets_mode():
    async with opened("binanceusdm", balance=0, collateral={"BNFCR": 10_000}, multi_assets=False) as (_, exchange):
        margin = await exchange.port.margin("USDT")
        assert (margin.pool, margin.balance) == (SHARED_POOL, 10_000)


@in_virtual_time
async def test_a_fee_in_credits_is_booked_as_it_was_paid():
    heard = Heard()
    async with (
        opened("binanceusdm") as (sim, _),
        open_on(sim, transport=Rewritten(sim.network, {'"N":"USDT"': '"N":"BNFCR"'})) as exchange,
        running(exchange.port.run(heard)),
    ):
        await until(lambda: heard.connects)
        await exchange.port.place(order("limit", 1, 2400))
        sim.trade_at(2390, ETH)
        await until(lambda: heard.fills)
        assert heard.fills[0].fee == sim.fees != Decimal("1.2")  # the estimate for an asset without a price


@pytest.mark.parametrize("isolated", [False, True])
@pytest.mark.parametrize("figure", ["", "NaN", "Infinity", None])
@in_virtual_time
async def test_a_reply_without_the_figure_is_a_failed_read(venue, isolated, figure):
    def blank(part):
        for key, value in part.items() if isinstance(part, dict) else enumerate(part):
            if isinstance(value, dict | list):
                blank(value)
            elif "Balance" in str(key) or key in ("accountValue", "eq", "adjEq"):
                part[key] = figure

    async with opened(venue, isolated=isolated) as (sim, exchange):
        sim.faults.edit_reply("read_positions" if venue == "hyperliquid" else "read_account", blank, times=None)
        with pytest.raises(ReadFailed):
            await exchange.port.margin("USDT")
