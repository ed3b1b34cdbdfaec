"""The model's money is the account's margin as the venue values it."""

import pytest

from tests.support.chat import after, decide
from tests.support.llm import SOL, opening
from tests.support.llm_bot import llm_bot, market, results


@pytest.mark.parametrize(("venue", "coin"), [("binanceusdm", "BNFCR"), ("bybit", "USDC")])
async def test_other_collateral_is_shown_and_sizes_entries(tmp_path, server, venue, coin):
    sim = market(venue, balance=0, collateral={coin: 1000})
    async with llm_bot(tmp_path, sim, server) as bot:
        cycle = await bot.cycle(decide(opening(position_size_usd=5000)))
        assert "Equity 1000.00 USD. Available 1000.00." in cycle.user_prompt
        assert (sim.position(SOL), bot.faults()) == (10, [])


@pytest.mark.parametrize("venue", ["binanceusdm", "bybit"])
async def test_an_empty_account_is_a_fault_and_a_deposit_is_no_profit(tmp_path, server, venue):
    sim = market(venue, balance=0)
    async with llm_bot(tmp_path, sim, server) as bot:
        assert ((await bot.cycle()).state, server.requests) == ("skipped", [])
        assert "no margin" in bot.faults()[0]
        sim.transfer(10_000)
        prompt = (await bot.cycle(decide())).user_prompt
        assert "Equity 10000.00 USD." in prompt
        assert "Unrealised +0.00. Result today +0.00." in prompt
        assert bot.faults() == []


async def test_a_withdrawal_while_the_model_thinks_trims_its_entry(start, sim):
    async with start() as bot:
        cycle = await bot.cycle(after(lambda: sim.transfer(-700), decide(opening(position_size_usd=1000))))
        assert (results(cycle), sim.position(SOL)) == ([("SOL", "open_long", "filled")], 3)
        assert "Result today -0.12." in (await bot.cycle(decide())).user_prompt
