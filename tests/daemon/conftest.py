import pytest

from livebot.simulator import Simulator
from ports.exchange import SUPPORTED
from tests.support.process import bot_on
from tests.support.receivers import Receivers


@pytest.fixture(params=[SUPPORTED[0], *(pytest.param(venue, marks=pytest.mark.slow) for venue in SUPPORTED[1:])])
def venue(request):
    return request.param


@pytest.fixture
def sim(venue):
    return Simulator(venue, {"SOLUSDT": 100}, history=20, head_start=600)


@pytest.fixture
async def bot(sim, tmp_path):
    async with bot_on(sim, tmp_path) as bot:
        yield bot


@pytest.fixture
async def receivers(bot):
    """Gives the bot a webhook."""
    async with Receivers() as receivers:
        bot.secrets |= receivers.environment
        bot.configure(alerts={"webhook": True})
        yield receivers
