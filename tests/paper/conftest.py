import asyncio
import logging

import pytest
import structlog

from ports.writer_thread import WriterThread


@pytest.fixture(autouse=True)
def quiet_logs():
    """Rendering each request's debug line would take most of these tests' time."""
    before = structlog.get_config()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    yield
    structlog.configure(**before)


@pytest.fixture(autouse=True)
def writes_in_the_loops_executor(monkeypatch):
    """Virtual time would run on while a thread of its own wrote. These tests' executor works at once."""
    monkeypatch.setattr(WriterThread, "run", lambda _, job: asyncio.get_running_loop().run_in_executor(None, job))
