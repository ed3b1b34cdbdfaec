import pytest

from ports.alerts.dispatch import Alerts
from ports.alerts.message import Sender
from ports.journal import JOURNAL_FILE, Journal
from tests.support.receivers import Receivers


@pytest.fixture
async def receivers(monkeypatch):
    async with Receivers() as receivers:
        for name, value in receivers.environment.items():
            monkeypatch.setenv(name, value)
        yield receivers


@pytest.fixture
def alerts():
    """Delivers nowhere; `recent` holds what was raised."""
    return Alerts(Sender("dip", "paper", "/etc/livebot/dip/config.json"), [], str)


@pytest.fixture
async def journal(tmp_path, alerts):
    journal = Journal(tmp_path / JOURNAL_FILE, "1m", alerts)
    yield journal
    await journal.close()
