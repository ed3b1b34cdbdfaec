import pytest
import structlog

from livebot.simulator.driver import NoHedgeMode
from ports.exchange import SUPPORTED


@pytest.fixture(params=SUPPORTED)
def venue(request):
    return request.param


def pytest_collection_modifyitems(items):
    for item in items:
        for mark in item.iter_markers("not_on"):
            if hasattr(item, "callspec") and mark.args[0] in [
                each for each in item.callspec.params.values() if isinstance(each, str)
            ]:
                item.add_marker(pytest.mark.skip(f"{mark.args[0]}: {mark.kwargs['because']}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test of hedge mode does not apply to a venue that has none."""
    try:
        return (yield)
    except NoHedgeMode as error:
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def own_logging(monkeypatch):
    """Logging that one test sets up must not reach the next, as it would through structlog's cached loggers."""
    configure, before = structlog.configure, structlog.get_config()
    monkeypatch.setattr(structlog, "configure", lambda **new: configure(**new | {"cache_logger_on_first_use": False}))
    yield
    configure(**before)
