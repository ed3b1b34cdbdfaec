from functools import partial

import aiohttp
import pytest

from tests.support.chat import scripted_server
from tests.support.llm_bot import llm_bot, market


@pytest.fixture
async def server():
    async with scripted_server() as server:
        yield server


@pytest.fixture
async def session():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
def sim():
    return market()


@pytest.fixture
def start(tmp_path, sim, server):
    return partial(llm_bot, tmp_path, sim, server)
