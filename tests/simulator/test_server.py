"""The simulator over real sockets, and as a command."""

import asyncio
import json
import re
import signal
import socket
import sys
from contextlib import asynccontextmanager

import aiohttp
import pytest

from livebot.cli.main import main
from livebot.simulator import Simulator
from tests.support.wire_clients import BinanceClient

RUNG = {"symbol": "BTCUSDT", "side": "BUY", "type": "LIMIT", "timeInForce": "GTC", "quantity": "0.01", "price": "59000"}


async def test_faults_reach_real_sockets():
    sim = Simulator()
    async with sim.serve() as url, aiohttp.ClientSession(url) as session, session.ws_connect("/ws-fapi/v1") as orders:
        await orders.send_str(BinanceClient(sim).frame("order.place", **RUNG, recvWindow=60_000))
        assert (await orders.receive_json())["result"]["status"] == "NEW"
        sim.faults.drop_link("listen_key")
        with pytest.raises(aiohttp.ClientConnectionError):
            await session.post("/fapi/v1/listenKey")
        sim.faults.lose_reply("read")
        with pytest.raises(TimeoutError):
            await session.get("/fapi/v1/time", timeout=aiohttp.ClientTimeout(0.1))
        sim.faults.outage()
        assert (await orders.receive()).type is aiohttp.WSMsgType.CLOSE
        with pytest.raises(aiohttp.ClientError):
            await session.ws_connect("/ws-fapi/v1")
        sim.faults.lift()
        async with session.get("/fapi/v1/time") as reply:
            assert reply.status == 200
            assert "X-MBX-USED-WEIGHT-1M" in reply.headers


@asynccontextmanager
async def command(*options):
    arguments = ("-m", "livebot", "simulate", "--port", "0", *options)
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=asyncio.subprocess.PIPE)
    try:
        greeting = (await process.stdout.readuntil(b"Ctrl-C")).decode()
        assert "LIVEBOT_API_KEY=simulator-key" in greeting
        async with aiohttp.ClientSession(re.search(r"http://[\d.:]+", greeting)[0]) as session:
            yield session
    finally:
        process.send_signal(signal.SIGTERM)
        farewell, _ = await process.communicate()
    assert process.returncode == 0
    assert b"Wallet: 10,000.00 USDT" in farewell


async def test_the_command_plays_generated_prices_on_bybit():
    async with (
        command("--venue", "bybit", "--speed", "6000", "--symbol", "doge/usdt:usdt=0.2") as session,
        session.ws_connect("/v5/public/linear") as stream,
    ):
        await stream.send_json({"op": "subscribe", "args": ["kline.1.DOGEUSDT"]})
        assert (await stream.receive_json())["success"]
        async for frame in stream:
            if (bar := json.loads(frame.data)["data"][0])["confirm"]:
                break
        assert 0.1 < float(bar["low"]) <= float(bar["high"]) < 0.4


async def test_the_command_plays_a_candle_file_once_someone_listens(tmp_path):
    rows = [f"{1_700_000_100_000 + 300_000 * n},{100 + n},{102 + n},{99 + n},{101.125 + n},5" for n in range(6)]
    (tmp_path / "SOLUSDT-5m.csv").write_text("\n".join(["time,open,high,low,close,volume", *rows]))
    async with command("--candles", str(tmp_path / "SOLUSDT-5m.csv"), "--speed", "30000") as session:
        history = await (await session.get("/fapi/v1/klines?symbol=SOLUSDT&interval=5m")).json()
        closes = [row[4] for row in history[:-1]]
        async with session.ws_connect("/market/ws/solusdt@kline_5m") as stream:
            while len(closes) < 6:
                if (bar := (await stream.receive_json())["k"])["x"]:
                    closes.append(bar["c"])
    assert closes == [f"{101.125 + n}" for n in range(6)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--symbol", "BTCEUR"], "not a USDT or USDC perpetual"),
        (["--symbol", "ETHUSDT=cheap"], "not a price"),
        (["--symbol", "ETHUSDT=-1"], "above zero"),
        (["--timeframe", "7m"], "not a timeframe"),
        (["--wrong-data"], "needs a rate"),
    ],
)
def test_a_mistake_gets_one_message(options, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["simulate", *options])
    assert message in capsys.readouterr().err


def test_a_port_that_is_taken(capsys):
    with socket.create_server(("127.0.0.1", 0)) as holder, pytest.raises(SystemExit, match="2"):
        main(["simulate", "--port", str(holder.getsockname()[1])])
    assert "Give --port another" in capsys.readouterr().err
