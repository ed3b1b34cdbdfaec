import pytest

from ports.exchange import SUPPORTED


@pytest.fixture(params=SUPPORTED)
def venue(request):
    return request.param
