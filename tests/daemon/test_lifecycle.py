import asyncio
import contextlib
import json
import os
import signal
import socket
from types import SimpleNamespace

import pytest

from livebot.daemon.supervisor import Supervisor
from livebot.errors import OperationFailed, UserError
from livebot.simulator import Simulator
from tests.support.process import Bot, bot_on
from tests.support.receivers import TELEGRAM_TOKEN, URL_TOKEN, Receivers


async def refusal(bot):
    assert await bot.spawn().ended() == 2, bot.child.output
    assert "Traceback" not in bot.child.output
    return bot.child.output


async def test_a_second_process_refuses_and_names_the_holder_until_that_is_killed(bot, sim, tmp_path):
    await bot.start()
    holder = bot.child
    rival = Bot(sim, bot.url, tmp_path / "rival", name="rival", directions=["net"])
    with contextlib.closing(rival):
        for second in (bot, rival):
            message = await refusal(second)
            assert f'"test" (pid {holder.process.pid}' in message
            assert second.child.logged("starting") == []
        assert "long side of SOL/USDT:USDT" in message
        assert (await bot.ask("status"))["pid"] == holder.process.pid

        holder.kill()
        await rival.start()


async def test_a_mistake_ends_the_start_with_one_message_before_any_request(bot, sim):
    secrets, bot.secrets = bot.secrets, {}
    assert f"needs LIVEBOT_API_{'SECRET' if sim.venue == 'hyperliquid' else 'KEY'}" in await refusal(bot)
    assert list(sim.requests) == []

    bot.secrets = secrets
    bot.configure(symbols=["SOLUSTD/USDT:USDT"])
    assert "bot.json: symbols: " in await refusal(bot)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write into another user's state")
async def test_root_does_not_write_snapshots_that_the_bots_user_could_not_read(bot, sim):
    sim.manual_order("buy", 1)
    bot.state_dir.mkdir(parents=True)
    (bot.state_dir / "lock").touch()
    os.chown(bot.state_dir / "lock", 1234, 1234)
    result = await bot.cli("flatten", "--yes")
    assert (result.status, "sudo -u '#1234'" in result.stdout, sim.position()) == (0, True, 0)
    assert [file.name for file in bot.state_dir.iterdir()] == ["lock"]


async def test_an_unreachable_exchange_is_retried_and_a_pause_meanwhile_holds(bot, sim):
    sim.faults.outage()
    bot.spawn()
    await bot.until(lambda: bot.child.logged("exchange_unreachable"))
    status = await bot.ask("status")
    assert not status["ready"]
    assert "cannot be reached" in status["faults"][0]
    with pytest.raises(OperationFailed, match="keeps trying"):
        await bot.ask("pause", timeout=0.05)
    await bot.until(lambda: bot.child.logged("command"))

    sim.faults.lift()
    await bot.child.ready()
    assert (await bot.runner())["halt"]


@pytest.mark.slow
async def test_sigterm_while_the_exchange_is_unreachable_is_a_clean_stop(bot, sim):
    sim.faults.outage(hang=True)
    bot.spawn()
    await bot.until(lambda: bot.child.logged("starting"))
    await bot.stop()


@pytest.mark.slow
async def test_a_busy_bot_whose_strategy_no_longer_loads_still_covers_a_fill(bot, sim):
    await bot.start()
    await bot.do("place_limit_order", "buy", 95, 190, stop_loss=90)
    await bot.until(lambda: sim.open_orders(role="entry"))
    bot.kill()
    captured = bot.state_dir / "strategy.json"
    captured.write_text(captured.read_text().replace("from livebot import", "from uninstalled import"))
    sim.trade_at(94)
    sim.cancel(sim.stops()[0])

    await bot.start()
    await bot.until(lambda: sim.position() == 2 and sim.covered())
    assert bot.alerts("strategy_not_loaded")
    assert "cannot be loaded" in (await bot.ask("health"))["faults"][0]

    await bot.ask("reload")
    await bot.child.ready()
    await bot.runner(lambda runner: runner["figures"].get("fills") == 1)


async def test_a_symbol_delisted_while_the_bot_is_down_does_not_keep_it_from_the_others(venue, tmp_path):
    sim = Simulator(venue, {"SOLUSDT": 100, "ETHUSDT": 100}, history=20, head_start=600)
    async with bot_on(sim, tmp_path) as bot:
        await bot.start()
        await bot.do("open_long", 200, stop_loss=90, symbol="ETHUSDT")
        await bot.do("place_limit_order", "buy", 95, 190, stop_loss=90, symbol="SOLUSDT")
        await bot.in_position(entries=1)
        bot.kill()
        sim.delist("ETHUSDT")
        sim.trade_at(94, "SOLUSDT")

        await bot.start()
        await bot.until(lambda: sim.position("SOLUSDT") == 2 and sim.covered("SOLUSDT"), 20)
        assert bot.alerts()
        await bot.stop()


async def test_a_failing_service_is_alerted_once_and_started_again(monkeypatch):
    monkeypatch.setattr("livebot.daemon.supervisor._FIRST_PAUSE_SECONDS", 0.001)
    alerts, attempts, recovered = [], [], asyncio.Event()

    async def flaky():
        attempts.append(None)
        if len(attempts) <= 3:
            raise OSError("broken")
        recovered.set()
        await asyncio.Future()

    async with contextlib.aclosing(Supervisor(SimpleNamespace(send=alerts.append))) as services:
        services.start("sample", flaky)
        await recovered.wait()
    assert [alert.kind for alert in alerts] == ["service_failed"]


async def test_paper_is_the_default_and_needs_no_keys_and_no_unused_feature(bot, sim):
    del bot.config["mode"]
    bot.configure()
    bot.secrets = {"PYTHONPROFILEIMPORTTIME": "1"}
    await bot.start()
    await bot.next_bar()
    await bot.do("open_long", 200, stop_loss=90)
    await bot.runner(lambda runner: runner["quantity"] == 2 and not runner["uncovered"])
    assert (await bot.ask("status"))["mode"] == "paper"
    await bot.stop()
    imports = [line for line in bot.child.output.splitlines() if line.startswith("import time:")]
    loaded = {line.rpartition("|")[2].strip() for line in imports}
    assert "livebot.paper.venue" in loaded
    assert not loaded & {"numpy", "polars", "pandas", "livebot.llm", "livebot.web.dashboard.server", "rich.console"}

    assert (await bot.cli("flatten", "--yes")).status == 0
    assert sim.orders() == []
    bot.configure(mode="live")
    bot.secrets = sim.secrets
    assert "paper" in await refusal(bot)


async def test_systemd_hears_of_it_and_a_dashboard_that_cannot_listen_does_not_end_trading(bot, sim, tmp_path_factory):
    address = str(tmp_path_factory.mktemp("sd") / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, socket.create_server(("127.0.0.1", 0)) as taken:
        manager.bind(address)
        manager.setblocking(False)
        bot.secrets |= {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "3600000000", "LIVEBOT_DASHBOARD_TOKEN": "t" * 20}
        bot.configure(dashboard={"port": taken.getsockname()[1]})
        await bot.start()
        await bot.do("open_long", 200, stop_loss=90)
        await bot.in_position()
        await bot.until(bot.alerts)
        assert await bot.child.end(signal.SIGINT) == 0
        heard = []
        with contextlib.suppress(BlockingIOError):
            while True:
                heard.append(manager.recv(1024).split(b"\n")[0])
    assert heard[:2] == [b"WATCHDOG=1", b"READY=1"]
    assert heard[-1] == b"STOPPING=1"


async def test_no_planted_secret_leaves_the_process_at_debug_level(sim, tmp_path):
    async with Receivers() as receivers, bot_on(sim, tmp_path, alerts=receivers.config) as bot:
        (tmp_path / "secret").write_text(f"{bot.secrets.pop('LIVEBOT_API_SECRET')}\n")
        token = "planted-dashboard-token"
        bot.secrets |= receivers.environment
        bot.secrets |= {"LIVEBOT_API_SECRET_FILE": str(tmp_path / "secret"), "LIVEBOT_DASHBOARD_TOKEN": token}
        bot.configure(dashboard={"port": 0})
        for service in ("telegram", "discord", "slack"):
            receivers.failures[service] = [500]  # with a body that quotes the URL
        sim.faults.drop_link("read_positions")
        sim.faults.answer_unknown("place_entry")
        bot.edit_strategy("getattr(env, method)", "getattr(env, method.replace('~', ''))")
        await bot.start("-v")
        await bot.do("open_long", 200, stop_loss=90)
        await bot.in_position()
        sim.end_session()
        # The strategy fails with the key in its message, as an error from anywhere might.
        key = sim.api_secret if sim.venue == "hyperliquid" else sim.api_key
        await bot.do("~".join(key))
        with pytest.raises(UserError, match="holds one of the bot's secrets"):
            await bot.do("open_long", 200, tag=key)
        await bot.until(lambda: receivers.got["webhook"] and not any(receivers.failures.values()))
        shared = [json.dumps(await bot.ask("status")), json.dumps(receivers.got)]
        await bot.stop()

    shared.append(bot.child.output)
    assert '"level":"debug"' in bot.child.output
    assert "[redacted]" in bot.child.output
    files = {file.name: file.read_text("latin-1") for file in bot.state_dir.rglob("*") if file.is_file()}
    assert "[redacted]" in files["journal.sqlite"]
    planted = [key, sim.api_secret, token, URL_TOKEN, TELEGRAM_TOKEN.partition(":")[2]]
    for text in shared:
        assert not [secret for secret in planted if secret in text]
    assert not [(name, secret) for name, text in files.items() for secret in planted if secret in text]


async def test_a_state_that_cannot_be_read_at_all_reaches_the_operator(sim, tmp_path):
    async with Receivers() as receivers, bot_on(sim, tmp_path, alerts={"webhook": True}) as bot:
        bot.secrets |= receivers.environment
        bot.state_dir.mkdir(parents=True)
        for name in ("snapshot.json", "snapshot.backup.json"):
            (bot.state_dir / name).write_text('{"form')
        assert "is damaged" in await refusal(bot)
        assert [(alert["kind"], "is damaged" in alert["message"]) for alert in receivers.got["webhook"]] == [
            ("bot_failed", True)
        ]
