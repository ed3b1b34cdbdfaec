import pytest
import structlog

from ports.exchange import SUPPORTED


@pytest.fixture(params=SUPPORTED)
def venue(request):
    return request.param


@pytest.fixture(autouse=True)
def own_logging(monkeypatch):
    """Logging that one test sets up must not reach the next, as it would through structlog's cached loggers."""
    configure, before = structlog.configure, structlog.get_config()
    monkeypatch.setattr(structlog, "configure", lambda **new: configure(**new | {"cache_logger_on_first_use": False}))
    yield
    configure(**before)
