import aiohttp
import pytest

from tests.support.chat import scripted_server


@pytest.fixture
async def server():
    async with scripted_server() as server:
        yield server


@pytest.fixture
async def session():
    async with aiohttp.ClientSession() as session:
        yield session
