import re

import pytest

from livebot.config.llm import ContextConfig, LlmConfig
from livebot.llm.formatting import money
from livebot.llm.market.indicators import bars_needed, indicators
from livebot.llm.prompts.system import system_prompt
from livebot.llm.proposals.reply import read_entries
from livebot.llm.proposals.screening import screen
from livebot.risk.limits import RiskLimits
from ports.market import Bar


def prompt(directions=("net",), risk=None, **fields):
    config = LlmConfig.model_validate({"provider": "grok", "model": "g", **fields})
    return system_prompt(config, 1000.9, directions, risk or RiskLimits())


def test_the_editable_sections_are_the_owners_and_the_rest_stay():
    own = {name: f"My {name} {{x}}" for name in ("role", "frequency", "entry_standards", "decision_process", "custom")}
    sections = dict(re.findall(r"^# (.*)\n(.*)", prompt(prompt=own), re.MULTILINE))
    assert len(sections) == 8
    assert [title for title, text in sections.items() if text not in own.values()] == [
        "Trading mode",
        "Hard limits",
        "Output format",
    ]


@pytest.mark.parametrize("mode", ["conservative", "aggressive", "scalping"])
def test_each_trading_mode_has_its_text(mode):
    assert f"# Trading mode\n{mode.title()}. " in prompt(trading_mode=mode)


def test_the_model_is_told_the_limits_in_force():
    text = prompt(["short"], RiskLimits(max_position_usd=3000), limits={"min_reward_risk": 2.5, "reentry_minutes": 45})
    for expected in ("up to 3000 USD", "up to 1000 USD", "2.5 times", "45 minutes", "Only short positions"):
        assert expected in text
    assert "entries an hour" not in text


def test_the_formats_example_can_be_read_but_trades_nothing_if_it_is_echoed():
    example = prompt().partition("# Output format")[2]
    proposals = screen(read_entries(example, "stop"), ["BTC/USDT:USDT"], {})
    assert [proposal.rejection.why for proposal in proposals] == ["unknown_symbol"] * 2


def test_balances_are_rounded_down():
    assert (money(99.999), money(-0.001)) == ("99.99", "-0.01")


def test_indicators_have_their_textbook_values_on_a_steady_rise():
    context = ContextConfig()
    bars = [Bar(n, n - 1, n + 1, n - 2, n, 1) for n in range(1000, 1000 + bars_needed(context))]
    last, latest = bars[-1].close, {name: line[-1] for name, line in indicators(bars, context).items()}
    # An EMA trails a straight line by half of one less than its period.
    trend = {"ema20": last - 9.5, "ema50": last - 24.5, "macd": 7, "macd_signal": 7}
    assert latest == pytest.approx(trend | {"rsi7": 100, "rsi14": 100, "atr14": 3})
