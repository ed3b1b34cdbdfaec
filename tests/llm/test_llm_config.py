import json
from pathlib import Path

import pytest

from livebot.config import load_config
from livebot.errors import UserError
from livebot.llm.settings import chat_key, llm_config


@pytest.fixture
def load(tmp_path):
    def load(bot=None, **llm):
        document = {"name": "m", "exchange": {"id": "bybit"}, "symbols": ["BTCUSDT"], "timeframe": "15m", **(bot or {})}
        path = tmp_path / "bot.json"
        path.write_text(json.dumps(document | {"strategy": {"llm": {"provider": "kimi", "model": "k", **llm}}}))
        return llm_config(load_config(path))

    return load


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"provider": "gpt"}, "Use one of claude, deepseek"),
        ({"provider": "custom"}, "needs base_url"),
        ({"base_url": "http://me:hunter22@127.0.0.1/v1"}, "LIVEBOT_LLM_KEY"),
        ({"coins": {"coin_pool_url": "http://127.0.0.1/list?auth=hunter22"}}, "LIVEBOT_FEED_KEY"),
        ({"coins": {"sources": ["oi_top"]}}, "needs oi_top_url"),
        ({"context": {"quant_url": "http://127.0.0.1/coin"}}, "must hold {coin}"),
        ({"extra_body": {"stream": True}}, "may not set stream"),
        ({"limits": {"max_position": 2}}, "max_positions"),
        ({"limits": {"altcoins": {"max_leverge": 2}}}, "max_leverage"),
        ({"bot": {"symbols": []}}, "symbols"),
    ],
)
def test_a_mistake_is_named_and_no_key_is_echoed(load, fields, message):
    with pytest.raises(UserError, match=message) as error:
        load(**fields)
    assert "hunter22" not in str(error.value)


def test_a_ranking_needs_no_symbols(load):
    assert load({"symbols": []}, coins={"sources": ["volume"]}).coins.per_source == 10


def test_the_bots_leverage_caps_the_models(load):
    limits = load({"leverage": 3}, limits={"altcoins": {"max_leverage": 2}, "btc_eth": {"max_leverage": 9}}).limits
    assert (limits.btc_eth.max_leverage, limits.btc_eth.max_position_ratio, limits.altcoins.max_leverage) == (3, 5, 2)


def test_the_shown_timeframes_start_at_the_bots_own(load):
    assert load().context.shown_timeframes("15m") == ["15m", "1h", "4h"]
    assert load(context={"timeframes": ["1D", "5"]}).context.shown_timeframes("15m") == ["5m", "1d"]


def test_only_a_hosted_provider_needs_a_key(load, monkeypatch):
    monkeypatch.delenv("LIVEBOT_LLM_KEY", raising=False)
    assert chat_key(load(base_url="http://127.0.0.1:8080/v1")) is None
    with pytest.raises(UserError, match="needs LIVEBOT_LLM_KEY"):
        chat_key(load())
    monkeypatch.setenv("LIVEBOT_LLM_KEY", "first-line\nsecond-line")
    with pytest.raises(UserError, match="line break"):
        chat_key(load())


def test_the_example_is_a_paper_bot():
    config = load_config(Path(__file__).parents[2] / "config" / "llm-paper.json")
    assert (config.mode, llm_config(config).provider) == ("paper", "deepseek")
