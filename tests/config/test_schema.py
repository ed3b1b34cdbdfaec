import json
from pathlib import Path

import jsonschema
import pytest

from livebot.config import load_config
from livebot.config.backtest import BacktestConfig
from livebot.config.model import Config, ExchangeConfig, RiskConfig, StrategyConfig
from livebot.config.schema import config_schema
from livebot.worker.source import bundled_file

ROOT = Path(__file__).parents[2]
SCHEMA = ROOT / "config/schema.json"


def test_the_schema_file_is_current():
    assert json.loads(SCHEMA.read_text()) == config_schema(), "python -m livebot.config.schema > config/schema.json"


@pytest.mark.parametrize("example", sorted(set(SCHEMA.parent.glob("*.json")) - {SCHEMA}), ids=lambda path: path.name)
def test_an_example_is_valid_and_risks_no_real_money(example):
    document = json.loads(example.read_text())
    jsonschema.validate(document, config_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"simbols": []}, config_schema())
    config = load_config(example)
    assert config.mode == "paper" or config.exchange.demo
    assert config.strategy.llm or bundled_file(config.strategy.builtin).exists()


def test_the_docs_name_every_key():
    pages = (ROOT / "docs/config.md").read_text() + (ROOT / "docs/control.md").read_text()
    sections = {"": Config, "exchange.": ExchangeConfig, "strategy.": StrategyConfig}
    sections |= {"risk.": RiskConfig, "backtest.": BacktestConfig}
    for prefix, model in sections.items():
        for name, field in model.model_fields.items():
            assert f"`{prefix}{field.alias or name}" in pages
