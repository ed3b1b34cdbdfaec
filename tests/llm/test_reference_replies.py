import json
import os
from decimal import Decimal
from pathlib import Path

import pytest

from livebot.config.llm import LimitsConfig
from livebot.llm.names import short_name
from livebot.llm.portfolio import Portfolio
from livebot.llm.proposals.limits import judge_entry
from livebot.llm.proposals.reply import InvalidReply, read_entries
from livebot.llm.proposals.screening import Rejection, screen
from tests.support.llm import ETH, held, rules

pytestmark = pytest.mark.reference

PRICES = {"BTC": "68000", "ETH": "3500", "SOL": "150", "DOGE": "0.2", "ETHFI": "1"}
MARKETS = {f"{base}/USDT:USDT": Decimal(price) for base, price in PRICES.items()}


def outcome(text, finish_reason):
    try:
        entries = read_entries(text or "", finish_reason)
    except InvalidReply as refusal:
        return {"refuse": refusal.why}
    positions, decisions, rejected = [held(ETH, leverage=5)], [], []
    for proposal in screen(entries, MARKETS, {ETH: {"long"}}):
        decision = {"symbol": short_name(proposal.symbol), "action": proposal.action}
        verdict = proposal.rejection
        if proposal.closes:
            positions = []
        if proposal.terms:
            account = Portfolio(0, 1000, 1000, 900, positions=positions)
            verdict = judge_entry(
                proposal.terms, MARKETS[proposal.symbol], rules(proposal.symbol), account, LimitsConfig()
            )
        if isinstance(verdict, Rejection):
            rejected.append({"symbol": decision["symbol"], "why": verdict.why})
            continue
        if verdict:
            terms = verdict.terms
            decision |= {"leverage": terms.leverage, "position_size_usd": terms.size_usd}
            decision |= {"stop_loss": terms.stop_loss, "take_profit": terms.take_profit}
        decisions.append(decision)
    return {"decisions": decisions, "rejected": rejected}


@pytest.fixture(scope="module")
def cases():
    lines = (Path(os.environ["LIVEBOT_REFERENCE"]) / "llm-replies.jsonl").read_text().splitlines()
    assert len(lines) == 30
    return [json.loads(line, parse_float=Decimal) for line in lines]


@pytest.mark.parametrize("index", range(30))
def test_a_sample_reply_has_its_expected_outcome(cases, index):
    case = cases[index]
    found, expected = outcome(case["reply"], case["finish_reason"]), case["expect"]
    for result in (found, expected):
        result.get("rejected", []).sort(key=lambda rejection: rejection["symbol"])
    assert found == expected, case["name"]
