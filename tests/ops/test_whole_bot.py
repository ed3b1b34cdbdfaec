"""The real process on the simulator, watched and steered as an operator would."""

import csv
import io
import socket
import tempfile

import aiohttp

from livebot.simulator import Simulator
from tests.support.process import bot_on

TOKEN = "planted-dashboard-token"
SOL = "SOL/USDT:USDT"


async def test_a_position_is_seen_alerted_flattened_from_the_phone_and_exported(tmp_path, receivers):
    sim = Simulator(symbols={"SOLUSDT": 150}, head_start=600)
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"{folder}/notify")
        systemd.setblocking(False)
        environment = {
            "LIVEBOT_DASHBOARD_TOKEN": TOKEN,
            "NOTIFY_SOCKET": f"{folder}/notify",
            "WATCHDOG_USEC": "3600000000",  # so that a slow start is fed only once
        }
        alerts = receivers.config | {"heartbeat_seconds": 0.5, "reports": ["trades"]}
        settings = {"secrets": receivers.environment | environment, "alerts": alerts, "dashboard": {"port": 0}}
        async with bot_on(sim, tmp_path, **settings) as bot:
            await bot.start("-v")
            await bot.do("open_long", 300, stop_loss=140)
            await bot.until(lambda: sim.stops() and receivers.got["heartbeat"])
            await bot.in_position()
            assert [systemd.recv(100).split()[0] for _ in range(2)] == [b"WATCHDOG=1", b"READY=1"]

            await bot.until(lambda: bot.child.logged("dashboard_listening"))
            (listening,) = bot.child.logged("dashboard_listening")
            async with aiohttp.ClientSession(listening["url"], headers={"Authorization": f"Bearer {TOKEN}"}) as http:
                assert (await http.get("/healthz")).status == 200
                metrics = await (await http.get("/metrics")).text()
                assert f'livebot_position_quantity{{runner="{SOL}/long"}} 2.0\n' in metrics
                assert "livebot_fill_to_stop_seconds_count 1.0\n" in metrics
                detail = await (await http.get(f"/api/runner?name={SOL}/long")).json()
                assert [(order["role"], order["price"]) for order in detail["status"]["orders"]] == [("stop", 140)]
                assert detail["bars"]

            await bot.do("no_such_method")
            await bot.until(lambda: all(receivers.got[name] for name in ("webhook", "telegram", "discord", "slack")))
            assert "Position: long 2" in receivers.got["telegram"][0]["text"]
            assert f"Run: livebot reload {bot.path}" in receivers.got["telegram"][0]["text"]

            receivers.type("/flatten")
            chat = receivers.got["telegram"]
            await bot.until(lambda: any("reply_markup" in message for message in chat))
            receivers.press(next(message for message in chat if "reply_markup" in message), "Flatten")
            await bot.until(lambda: any("is flat" in message["text"] for message in chat))
            assert (sim.position(), sim.stops()) == (0, [])
            await bot.until(lambda: any(f"Closed {SOL} long" in message["text"] for message in chat))

            await bot.stop()
            assert (await bot.cli("check", "--test-alert")).status == 0
            assert receivers.got["webhook"][-1]["kind"] == "test"
            fills = csv.DictReader(io.StringIO((await bot.cli("export", "--print", "fills")).stdout))
            assert [(fill["role"], float(fill["quantity"])) for fill in fills] == [("entry", 2), ("close", 2)]
            assert "planted" not in bot.child.output
            assert not any(b"planted" in file.read_bytes() for file in bot.state_dir.rglob("*") if file.is_file())
