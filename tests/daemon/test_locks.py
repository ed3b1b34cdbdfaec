from contextlib import closing

import pytest

from ports.locks import AccountLocks, LockHeld, lock_file

BTC, ETH = "BTC/USDT:USDT", "ETH/USDT:USDT"


@pytest.fixture(params=["linux", "darwin"])
def account(request, monkeypatch, tmp_path):
    if request.param != "linux":
        monkeypatch.setattr("sys.platform", request.param)
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return str(tmp_path)


def test_a_file_lock_names_its_present_holder(tmp_path):
    with lock_file(tmp_path / "lock", "the folder", "a holder with a long name"):
        pass
    with (
        lock_file(tmp_path / "lock", "the folder", "first"),
        pytest.raises(LockHeld, match=r"^the folder is in use by first$"),
        lock_file(tmp_path / "lock", "the folder", "second"),
    ):
        pass


async def test_only_the_same_account_symbol_and_side_collide(account):
    with (
        closing(AccountLocks(account, "first")) as first,
        closing(AccountLocks(account, "second")) as second,
        closing(AccountLocks(account + "other", "third")) as third,
    ):
        await first.claim([(ETH, "long")])
        await second.claim([(ETH, "short")])
        await third.claim([(ETH, "long")])
        with pytest.raises(LockHeld, match="the long side of ETH/USDT:USDT on this account is in use by first"):
            await second.claim([(BTC, "long"), (ETH, "long")])
        await first.claim([(BTC, "long"), (ETH, "long")])  # the refused claim kept nothing
        first.keep_only([BTC])
        await second.claim([(ETH, "long")])
