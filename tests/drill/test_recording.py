"""`livebot drill --record`: what the file must not hold, and that it replays."""

import json

import pytest

from livebot.drill.scrubber import OTHER_ADDRESS, OWN_ADDRESS, Scrubber
from livebot.errors import OperationFailed, UserError
from ports.exchange import Credentials
from tests.drill.support import fire_near_exits
from tests.support.drill_replay import replay_drill
from tests.support.exchange import Tap, running
from tests.support.virtual_time import in_virtual_time


def verdicts(lines):
    return [line for line in lines if "Remembered in" not in line and "Recorded in" not in line]


@in_virtual_time
async def test_a_recording_holds_no_secret_and_replays_to_the_same_words(account, tmp_path, monkeypatch):
    sim, path = account.open(round_trip=0.03, through=Tap), tmp_path / "drill.jsonl"
    async with running(fire_near_exits(sim)):
        await account.drill(record_to=path)
    text, tap = path.read_text(), account.network
    stream_keys = {url.partition("listenKey=")[2].partition("&")[0] for url in tap.urls}
    frame_signatures = {json.dumps(frame).partition('"signature": "')[2][:64] for frame in tap.frames}
    secrets = {sim.api_key, sim.api_secret, sim.api_passphrase, *tap.signatures, *stream_keys, *frame_signatures} - {""}
    assert [secret for secret in secrets if secret.lower() in text.lower()] == []
    kinds = [json.loads(line)["kind"] for line in text.splitlines()]
    assert (kinds.count("request") + kinds.count("connect"), kinds.count("sent")) == (len(tap.urls), len(tap.frames))

    replay = await replay_drill(path, tmp_path / "replay", monkeypatch)
    assert (replay.failure, replay.unrecorded) == (None, []), "\n".join(replay.said + replay.unrecorded)
    assert verdicts(replay.said) == verdicts(replay.recorded) == verdicts(account.lines)


@in_virtual_time
async def test_a_failure_replays_as_that_failure(account, tmp_path, monkeypatch):
    sim, path = account.open(round_trip=0.03), tmp_path / "drill.jsonl"
    sim.faults.lose_reply("place_entry", skip=3)
    sim.faults.reject("place_stop", "too_many_stops", skip=1)
    with pytest.raises(OperationFailed):
        await account.drill(record_to=path)
    replay = await replay_drill(path, tmp_path / "replay", monkeypatch)
    assert replay.failure == "The drill failed, and left nothing."
    assert replay.said == replay.recorded
    assert any(line.startswith("FAIL  stop") for line in replay.said)


@pytest.mark.parametrize("venue", ["binanceusdm"])
@in_virtual_time
async def test_a_replay_tells_when_the_adapter_words_an_order_otherwise(account, tmp_path, monkeypatch):
    account.open()
    await account.drill(record_to=(path := tmp_path / "drill.jsonl"))
    path.write_text(path.read_text().replace("GTX", "GTC"))
    assert "GTX" in (await replay_drill(path, tmp_path / "replay", monkeypatch)).unrecorded[0]


@pytest.mark.parametrize("venue", ["binanceusdm"])
@in_virtual_time
async def test_no_file_is_overwritten(account):
    sim = account.open()
    with pytest.raises(UserError, match="Name a new file"):
        await account.drill(record_to=account.config.file)
    assert (sim.orders(), json.loads(account.config.file.read_text())["name"]) == ([], "bot")


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("/order?symbol=ETH&signature=ab%2Bcd%3D", "/order?symbol=ETH&signature=removed"),
        ('{"op":"auth","args":["k",1798848020000,"a+b/c="]}', '{"op":"auth","args":[]}'),
        ('{"sign":"a+b=","passphrase":"x\\"y"}', '{"sign":"removed","passphrase":"removed"}'),
        ('{"signature":{"r":"0x1","s":"0x2","v":27}}', '{"signature":{}}'),
        ('{"uid":12345678,"msg":"user 12345678"}', '{"uid":0,"msg":"user 0"}'),
        ('{"accountAlias":"SgsR","ips":["10.1.2.3"]}', '{"accountAlias":"removed","ips":[]}'),
        ("request ip: 203.0.113.7. Or 2001:db8::7", "request ip: 0.0.0.0. Or ::"),
        (f"0x{'AB' * 20} and 0x{'cd' * 20}", f"{OWN_ADDRESS} and {OTHER_ADDRESS}"),
        (f'"hash":"0x{"ef" * 32}"', f'"hash":"0x{"3" * 64}"'),
        ("bad pass%20phrase", "bad removed"),
        (kept := f'{{"p":"1.50","at":"12:30:01","cloid":"0x{"a" * 32}","s":"ETH/USDT:USDT"}}', kept),
    ],
)
def test_what_is_scrubbed(text, scrubbed):
    assert Scrubber(Credentials("0x" + "ab" * 20, "the-secret", "pass phrase"))(text) == scrubbed
