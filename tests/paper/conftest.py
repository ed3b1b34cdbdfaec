import logging

import pytest
import structlog


@pytest.fixture(autouse=True)
def quiet_logs():
    """Rendering each request's debug line would take most of these tests' time."""
    before = structlog.get_config()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    yield
    structlog.configure(**before)
