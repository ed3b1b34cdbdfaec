"""A refusal keeps the venue's code and words, listed or not, in its outcome and in the log."""

import asyncio

import pytest
from structlog.testing import capture_logs

from ports.execution import Accepted, Cause, ReadFailed, Rejected, Unknown
from tests.support.exchange import ETH, opened, order, trading, until
from tests.support.virtual_time import in_virtual_time

UNLISTED = {"binanceusdm": -4999, "bybit": 119_999, "okx": 51_999}
LISTED = {"binanceusdm": -4408, "bybit": 110_132, "okx": 51_024}
WORDS = "Not on a Tuesday."


def warned(logs, words):
    return [entry for entry in logs if entry["log_level"] == "warning" and words in entry.get("reason", "")]


@pytest.mark.not_on("hyperliquid", because="its refusals have no codes")
@pytest.mark.parametrize("codes", [LISTED, UNLISTED], ids=["listed", "unlisted"])
@pytest.mark.parametrize("action", ["place", "cancel", "amend"])
@pytest.mark.parametrize("connected", [trading, opened])
@in_virtual_time
async def test_a_refused_request(venue, connected, action, codes):
    async with connected(venue) as (sim, port, *_):
        port = getattr(port, "port", port)
        action = action if action != "amend" or port.traits.amends_stops else "cancel"
        await port.place(order("market", 1))
        await port.place(stop := order("stop", 1, 2400))
        sim.faults.refuse(action, codes[venue], WORDS)
        with capture_logs() as logs:
            outcome = await getattr(port, action)(order("limit", 1, 2400) if action == "place" else stop)
        said = f"{codes[venue]} {WORDS}"
        assert outcome == (Rejected(Cause.INVALID, said) if codes is LISTED else Unknown(said, unlisted_code=True))
        assert len(warned(logs, said)) == 1
        assert [each.client_id for each in sim.open_orders()] == [stop.client_id]


@pytest.mark.not_on("hyperliquid", because="its refusals have no codes")
@in_virtual_time
async def test_one_refused_item_of_a_batch(venue):
    async with opened(venue) as (sim, exchange):
        sim.faults.refuse("place", UNLISTED[venue], WORDS, skip=1)
        first, second, third = await asyncio.gather(*(exchange.port.place(order("limit", 1, 2400)) for _ in range(3)))
        refused = [each for each in (first, second, third) if not isinstance(each, Accepted)]
        assert refused == [Unknown(f"{UNLISTED[venue]} {WORDS}", unlisted_code=True)]
        assert len(sim.open_orders()) == 2


@pytest.mark.parametrize(
    ("venue", "code", "status"),
    [("binanceusdm", code, 400) for code in (-1000, -1006, -1007, -4116)]
    + [("binanceusdm", -4999, 503)]
    + [("bybit", code, 200) for code in (10000, 10014, 10016, 110072)]
    + [("okx", code, 200) for code in (50001, 50004, 50013, 50026, 51016, 51149)],
)
@in_virtual_time
async def test_a_code_that_leaves_the_outcome_open_is_not_called_unlisted(venue, code, status):
    async with opened(venue) as (sim, exchange):
        sim.faults.refuse("place", code, WORDS, status=status)
        assert await exchange.port.place(order("market", 1)) == Unknown(f"{code} {WORDS}")


@pytest.mark.not_on("hyperliquid", because="its refusals have no codes")
@in_virtual_time
async def test_a_refused_read_is_logged_once_however_often_it_is_tried(venue):
    async with opened(venue) as (sim, exchange):
        sim.faults.refuse("read_positions", UNLISTED[venue], WORDS, times=None, endpoint="position")
        with capture_logs() as logs:
            for _ in range(5):
                with pytest.raises(ReadFailed, match=f"{UNLISTED[venue]} {WORDS}"):
                    await exchange.port.positions()
        assert len(warned(logs, WORDS)) == 1


@pytest.mark.parametrize(
    ("venue", "code"),
    [("binanceusdm", code) for code in (-4421, -4999, -2015)]
    + [("bybit", code) for code in (110038, 119_999, 10005)]
    + [("okx", code) for code in (59102, 51_999, 50120)],
)
@in_virtual_time
async def test_a_refused_setting_is_a_mismatch_in_the_venues_words(venue, code):
    async with opened(venue, leverage=5) as (sim, exchange):
        sim.faults.refuse("configure", code, WORDS, endpoint="leverage")
        mismatch = await exchange.port.prepare(ETH, hedge=False, leverage=7, margin=None)
        assert "leverage should be 7 but is 5" in mismatch
        assert f"{code} {WORDS}" in mismatch
        assert sim.market(ETH).leverage == 5


@in_virtual_time
async def test_an_order_that_the_venue_ends_later_is_logged_with_its_reason(venue):
    async with trading(venue) as (sim, port, heard):
        await port.place(order("market", 1))
        await port.place(exit_ := order("limit", 1, 2600, reduces=True))
        with capture_logs() as logs:
            sim.manual_order("sell", 1, ETH)
            await until(lambda: any(each.reason for each in heard.orders))
        [ended] = [each for each in heard.orders if each.reason]
        assert ended.request.client_id == exit_.client_id
        assert {
            "binanceusdm": "EXPIRED with reason 4",
            "bybit": "CancelByReduceOnly",
            "okx": "cancelSource 22",
            "hyperliquid": "reduceOnlyCanceled",
        }[venue] in ended.reason
        assert warned(logs, ended.reason)


@in_virtual_time
async def test_an_amendment_that_changes_nothing_is_accepted():
    async with trading("bybit") as (_, port, _):
        await port.place(order("market", 1))
        await port.place(stop := order("stop", 1, 2400))
        assert isinstance(await port.amend(stop), Accepted)
