import json

import pytest

from livebot.config import load_config
from livebot.config.file import find_state_dir
from livebot.config.secrets import read_secret, require_secret
from livebot.errors import UserError
from livebot.risk.limits import RiskLimits

COMPLETE = {
    "name": "dip",
    "exchange": {"id": "binanceusdm"},
    "mode": "live",
    "timeframe": "1m",
    "symbols": ["BTC/USDT:USDT"],
    "directions": ["long"],
    "strategy": {"path": "dip.py", "params": {"dip_pct": 2}},
    "risk": {"max_position_usd": 1000},
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bot.json"


def write(path, without=(), **changes):
    path.write_text(json.dumps({key: value for key, value in (COMPLETE | changes).items() if key not in without}))
    return path


def refusal(path):
    with pytest.raises(UserError) as caught:
        load_config(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value).removeprefix(f"{path}: ")


def test_paths_start_at_the_configs_folder(path):
    config = load_config(write(path))
    assert config.strategy.path == path.parent / "dip.py"
    assert config.state_dir == find_state_dir(path) == path.parent / "state/dip"
    assert load_config(write(path, state_dir="../s")).state_dir == find_state_dir(path) == path.parent.parent / "s"


def test_the_default_is_paper_and_leaves_the_account_alone(path):
    config = load_config(write(path, without=("mode", "risk")))
    assert (config.mode, config.leverage, config.margin_mode) == ("paper", None, None)
    assert config.risk.limits == RiskLimits()


def test_every_risk_limit_reaches_the_book(path):
    defaults = {name: getattr(RiskLimits(), name) for name in RiskLimits.__struct_fields__}
    risk = {name: default is False or index + 1 for index, (name, default) in enumerate(defaults.items())}
    assert load_config(write(path, risk=risk)).risk.limits == RiskLimits(**risk)


def test_symbols_and_timeframes_get_one_spelling(path):
    config = load_config(write(path, symbols=["BTCUSDT", "ethusdc", "SOLPERP", "1000PEPE/USDT:USDT"], timeframe="60"))
    assert config.symbols == ["BTC/USDT:USDT", "ETH/USDC:USDC", "SOL/USDC:USDC", "1000PEPE/USDT:USDT"]
    assert config.timeframe == "1h"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(path, encoding):
    clean = load_config(write(path))
    path.write_text(json.dumps(COMPLETE, indent=2), encoding=encoding, newline="\r\n")
    assert load_config(path) == clean


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"risk": {"max_positon_usd": 5}}, 'risk.max_positon_usd: unknown key. Did you mean "max_position_usd"?'),
        ({"without": ["timeframe"], "time_frame": "1m"}, 'time_frame: unknown key. Did you mean "timeframe"?'),
        ({"max_total_usd": 5}, 'max_total_usd: unknown key. Did you mean "risk.max_total_usd"?'),
        ({"exchange": {"id": "bybit", "zzz": 1}}, "exchange.zzz: unknown key. Remove it, or use one of id, demo"),
        ({"without": ["risk"]}, "risk.max_position_usd: required in live mode"),
        ({"without": ["exchange"]}, "exchange: missing"),
        ({"symbols": []}, "symbols: none are given"),
        ({"symbols": "BTCUSDT"}, "symbols: should be a list"),
        ({"symbols": ["BTC/USDT"]}, "symbols[0]: 'BTC/USDT' is a spot symbol. The perpetual is BTC/USDT:USDT."),
        ({"symbols": ["BTC/USD:BTC"]}, "symbols[0]: 'BTC/USD:BTC' is not a linear contract"),
        ({"symbols": ["BTCUSDT", "BTC/USDT:USDT"]}, "symbols: BTC/USDT:USDT is listed more than once"),
        ({"directions": ["net", "long"]}, 'directions: "net" already trades both sides'),
        ({"exchange": {"id": "kraken"}}, "exchange.id: 'kraken' is not supported. Use one of binanceusdm, bybit"),
        ({"exchange": {"id": "bybit", "base_url": "localhost:90"}}, "exchange.base_url: not a web address"),
        ({"exchange": {"id": "bybit", "base_url": "http://h/v5"}}, "exchange.base_url: takes a scheme, host and port"),
        ({"timeframe": "7m"}, "timeframe: '7m' is not a timeframe. Use one of 1m, 3m"),
        ({"risk": {"max_position_usd": True}}, "risk.max_position_usd: should be a number"),
        ({"risk": {"max_position_usd": -1}}, "risk.max_position_usd: should be greater than 0."),
        ({"strategy": {"path": "a.py", "builtin": "b"}}, "strategy: give exactly one of"),
        ({"alerts": {"webhook": "nowhere"}}, "alerts.webhook: not a web address"),
        ({"name": "../elsewhere"}, "name: use up to 64 letters"),
    ],
)
def test_a_mistake_names_the_field_and_the_fix(path, changes, expected):
    message = refusal(write(path, **changes))
    assert message.startswith(expected)
    assert "\n" not in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"mode": "paper", "mode": "live"}', "mode: given twice"),
        ('{\n"näme": "a" // and\n  "mode": 1}', "line 3, column 3: Missing a comma"),
        ('{"leverage": NaN}', "NaN is not a finite number"),
        ('{"leverage": 1e999}', "line 1, column 14: Number too big"),
        ("[]", "a config is one JSON object"),
        (" " * 1_000_001, "over 1,000,000 bytes"),
    ],
    ids=["repeat", "comma", "nan", "overflow", "list", "huge"],
)
def test_a_malformed_file_is_refused(path, text, expected):
    path.write_text(text)
    assert refusal(path).startswith(expected)


def test_comments_and_trailing_commas_are_taken_and_text_that_looks_like_them_stays(path):
    document = COMPLETE | {"strategy": {"builtin": "breakout", "params": {"note": "http://a /* b */ ,]"}}}
    path.write_text(f"// mine\n{json.dumps(document)[:-1]}, /* no more */ }} // the end")
    assert load_config(path).strategy.params == {"note": "http://a /* b */ ,]"}


def test_fixed_words_take_any_case_but_a_month_is_no_minute(path):
    words = {"mode": "Live", "directions": ["LONG", "Short"], "margin_mode": "ISOLATED", "timeframe": "4H"}
    config = load_config(write(path, **words, exchange={"id": "ByBit"}, strategy={"builtin": "Breakout"}, name="Dip"))
    assert (config.mode, config.directions, config.margin_mode) == ("live", ["long", "short"], "isolated")
    assert (config.timeframe, config.exchange.id, config.strategy.builtin) == ("4h", "bybit", "breakout")
    assert config.name == "Dip"
    assert "not a timeframe" in refusal(write(path, timeframe="1M"))


def test_a_missing_file_is_refused(path):
    assert refusal(path).startswith("no such file")


def test_a_secret_in_the_config_is_refused_without_being_quoted(path):
    message = refusal(write(path, exchange={"id": "bybit", "apiKey": "planted-value"}))
    assert "secrets never go in the config" in message
    assert "planted-value" not in message


def test_the_state_folder_is_found_in_a_config_with_a_mistake(path):
    assert find_state_dir(write(path, timeframe="7m")) == path.parent / "state/dip"


def test_a_secret_comes_from_the_environment_or_a_file(monkeypatch, tmp_path):
    with pytest.raises(UserError, match="Live mode needs LIVEBOT_SAMPLE"):
        require_secret("LIVEBOT_SAMPLE", "Live mode")
    (tmp_path / "key").write_text("from-the-file\r\n", encoding="utf-8-sig")
    monkeypatch.setenv("LIVEBOT_SAMPLE_FILE", str(tmp_path / "key"))
    assert read_secret("LIVEBOT_SAMPLE") == "from-the-file"
    monkeypatch.setenv("LIVEBOT_SAMPLE", "from-the-variable")
    with pytest.raises(UserError, match="both set"):
        read_secret("LIVEBOT_SAMPLE")
    monkeypatch.delenv("LIVEBOT_SAMPLE_FILE")
    assert read_secret("LIVEBOT_SAMPLE") == "from-the-variable"


def test_a_secret_given_in_place_of_its_path_is_not_quoted(monkeypatch):
    monkeypatch.setenv("LIVEBOT_SAMPLE_FILE", "planted-value")
    with pytest.raises(UserError, match="LIVEBOT_SAMPLE_FILE: No such file") as caught:
        read_secret("LIVEBOT_SAMPLE")
    assert "planted-value" not in str(caught.value)


@pytest.mark.parametrize(
    ("written", "slip"),
    [
        ('"planted-value"', "is in quotes"),
        ("export LIVEBOT_SAMPLE=planted-value", "begins with its own name"),
        ("# the bot's key\nplanted-value", "line break"),
        ("planted-value\u200b", "invisible character"),
    ],
)
def test_what_came_along_with_a_pasted_secret_is_named(monkeypatch, written, slip):
    monkeypatch.setenv("LIVEBOT_SAMPLE", written)
    with pytest.raises(UserError, match=slip) as caught:
        read_secret("LIVEBOT_SAMPLE")
    assert "planted-value" not in str(caught.value)


def test_a_pem_key_from_a_windows_file_through_a_shell_is_read(monkeypatch):
    pem = "-----BEGIN PRIVATE KEY-----\r\nplanted-pem\r\n-----END PRIVATE KEY-----"
    monkeypatch.setenv("LIVEBOT_SAMPLE", f"\ufeff{pem}\r")
    assert read_secret("LIVEBOT_SAMPLE") == pem
