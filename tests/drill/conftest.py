import pytest

from tests.drill.support import Account


@pytest.fixture
def account(venue, tmp_path, monkeypatch):
    return Account(venue, tmp_path, monkeypatch)
