"""Plays a file from `livebot drill --record` back through the drill and the real adapter, in virtual time.

Each reply and frame arrives at its recorded moment, so all but the closest races fall as they did.
No simulator takes part.

    @in_virtual_time
    async def test_the_report(tmp_path, monkeypatch):
        replay = await replay_drill(path, tmp_path, monkeypatch)
        assert (replay.failure, replay.unrecorded) == (None, [])
"""

import asyncio
import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, pairwise
from types import SimpleNamespace
from urllib.parse import urlsplit

from livebot.config import load_config
from livebot.drill.recording import FORMAT
from livebot.drill.run import Drill
from livebot.drill.scrubber import OTHER_ADDRESS, OWN_ADDRESS, Scrubber
from livebot.errors import OperationFailed, UserError
from livebot.simulator import VENUES
from ports.exchange import Credentials, open_exchange
from ports.exchange.venues.hyperliquid.signing import Signer

_TIMES = re.compile(r"\b\d{13}\b")
_TICK_SECONDS = 1e-4
_BURST_SECONDS = 0.1  # a busy host can take this long over the frames of one read
_PATIENCE_SECONDS = 0.25  # for a recorded call, after which the replay goes on without it
_SLACK_SECONDS = 2.0  # by which a request may be earlier or later than its recording


@dataclass
class Replay:
    recorded: list[str]  # what the drill printed then
    said: list[str] = field(default_factory=list)  # and now
    unrecorded: list[str] = field(default_factory=list)  # what the adapter sent now and not then
    failure: str | None = None


async def replay_drill(path, folder, monkeypatch):
    setup, *lines = (json.loads(line) for line in path.read_text().split("\n")[:-1])
    assert setup["format"] == FORMAT
    venue, config = VENUES[setup["config"]["exchange"]["id"]], setup["config"]
    key = venue.api_key
    if venue.wallet_signs:  # the simulator's API wallet stands in for the operator's
        key = config["exchange"]["account"] = OWN_ADDRESS
        for line in lines:
            if line["kind"] == "reply" and "validUntil" in line["text"]:
                line["text"] = line["text"].replace(OTHER_ADDRESS, Signer(venue.api_secret, testnet=True).address)
    credentials = Credentials(key, venue.api_secret, venue.api_passphrase)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "replay.json").write_text(json.dumps(config | {"name": "replay", "strategy": {"builtin": "breakout"}}))
    config = load_config(folder / "replay.json")

    config.state_dir.mkdir(parents=True, exist_ok=True)
    replay = Replay([line["text"] for line in lines if line["kind"] == "said"])
    network = _RecordedNetwork(lines, Scrubber(credentials), replay.unrecorded)
    opener = partial(open_exchange, transport=network, wall_clock=lambda: setup["time"] + network.elapsed())
    monkeypatch.setattr("livebot.daemon.connection.open_exchange", opener)
    monkeypatch.setattr(asyncio.get_running_loop(), "add_signal_handler", lambda *_: None)
    no_locks = SimpleNamespace(take=lambda symbols: asyncio.sleep(0))  # no account is touched
    drill = Drill(config, credentials, no_locks, replay.said.append, setup["seed"])
    try:
        await drill.run(setup["symbol"], setup["wait"])
    except (OperationFailed, UserError) as error:
        replay.failure = str(error)
    return replay


class _RecordedNetwork:
    def __init__(self, lines, scrub, unrecorded):
        self._lines, self._scrub, self._unrecorded = lines, scrub, unrecorded
        self.listeners = {}  # by socket: the frames to come, and who takes them
        self._now = asyncio.get_running_loop().time
        self._began = self._now()
        self._calls = defaultdict(list)  # by wording: for each time that it was sent, the lines that answered it
        self._unmade = {}  # by place in the file: when each call was made that the replay has yet to make
        answers = defaultdict(list)
        for earlier, line in pairwise(lines):  # lines of one moment keep their order
            line["at"] = max(line["at"], earlier["at"] + _TICK_SECONDS)
        for place, line in enumerate(lines):
            line["place"] = place
            if line["kind"] in ("request", "connect", "sent"):
                self._unmade[place] = line["at"]
                self._calls[self._wording(line)].append((line, [] if line["kind"] == "sent" else answers[line["id"]]))
            elif line["kind"] in ("reply", "failure", "connected", "received"):
                answers[line["id"]].append(line)

    def elapsed(self):
        return self._now() - self._began

    async def request(self, method, url, headers, body):
        reply = await self.next_of(self._answers_to({"method": method, "url": url, "text": body or ""}))
        self.pass_frames_after(reply)
        return reply["status"], reply["headers"], reply["text"]

    async def connect(self, url):
        answers = self._answers_to({"url": url})
        return _RecordedSocket(self, (await self.next_of(answers))["id"], answers)

    def note_frame(self, text):
        with suppress(ConnectionRefusedError):
            self._answers_to({"text": text})

    async def next_of(self, answers):
        while not answers or answers[0]["at"] > self.elapsed() + _TICK_SECONDS / 2 or self._awaits_a_call(answers[0]):
            if not answers:
                await asyncio.Future()  # the venue said no more
            await asyncio.sleep(max(answers[0]["at"] - self.elapsed(), _TICK_SECONDS))
        line = answers.pop(0)
        if line["kind"] == "failure":
            raise (ConnectionRefusedError if line["refused"] else ConnectionResetError)(line["text"])
        return line

    def pass_frames_after(self, line):
        """Frames that came in one turn of the event loop are all passed on before the drill can act on the first."""
        for later in islice(self._lines, line["place"] + 1, None):
            frames, receive = self.listeners.get(later.get("id"), ((), None))
            if later["kind"] != "received" or later["at"] - line["at"] > _BURST_SECONDS or later not in frames[:1]:
                return
            receive(frames.pop(0)["text"])

    def _awaits_a_call(self, answer):
        """An answer must not overtake the call that caused it."""
        return any(
            place < answer["place"] and at > self.elapsed() - _PATIENCE_SECONDS for place, at in self._unmade.items()
        )

    def _answers_to(self, call):
        """Those of its next unused recording or, if it is made more often than it was, of the nearest in time."""
        wording, now = self._wording(call), self.elapsed()
        if not (recorded := self._calls[wording]):
            self._unrecorded.append(wording)
            raise ConnectionRefusedError("the recording has no such request")
        for line, answers in recorded:
            answered = answers[0]["at"] if answers else line["at"]
            if line["place"] in self._unmade and line["at"] - _SLACK_SECONDS < now < answered + _SLACK_SECONDS:
                del self._unmade[line["place"]]
                return list(answers)
        return list(min(recorded, key=lambda each: abs(each[0]["at"] - now))[1])

    def _wording(self, line):
        """Without the host, the secrets and the times, which differ from run to run."""
        url = urlsplit(line.get("url", ""))
        return _TIMES.sub(
            "TIME", self._scrub(f"{line.get('method', '')} {url.path}?{url.query} {line.get('text', '')}")
        )


class _RecordedSocket:
    def __init__(self, network, number, frames):
        self._network, self._number, self._frames = network, number, frames

    async def send(self, text):
        self._network.note_frame(text)

    async def recv(self):
        return (await self._network.next_of(self._frames))["text"]

    async def listen(self, receive):
        self._network.listeners[self._number] = self._frames, receive
        try:
            while True:
                line = await self._network.next_of(self._frames)
                receive(line["text"])
                self._network.pass_frames_after(line)
        finally:
            del self._network.listeners[self._number]

    async def close(self):
        pass
