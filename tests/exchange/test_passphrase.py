"""A venue whose keys have a passphrase needs nothing outside its own package."""

import pytest
from msgspec.structs import replace

from livebot.config.model import Config, ExchangeConfig
from livebot.daemon.connection import read_credentials
from livebot.errors import UserError
from livebot.redaction import redact
from ports.exchange.venues import bybit


def test_a_passphrase_is_read_and_concealed_only_where_the_venue_needs_one(monkeypatch):
    config = Config.model_construct(mode="live", exchange=ExchangeConfig(id="bybit"))
    monkeypatch.setenv("LIVEBOT_API_KEY", "a-made-up-key")
    monkeypatch.setenv("LIVEBOT_API_SECRET", "a-made-up-secret")
    assert read_credentials(config).passphrase == ""

    monkeypatch.setattr(bybit, "VENUE", replace(bybit.VENUE, needs_passphrase=True))
    with pytest.raises(UserError, match="on bybit needs LIVEBOT_API_PASSPHRASE"):
        read_credentials(config)
    monkeypatch.setenv("LIVEBOT_API_PASSPHRASE", "open sesame")
    assert read_credentials(config).passphrase == "open sesame"
    assert "sesame" not in redact("wrong: open sesame")
