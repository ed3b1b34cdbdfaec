import contextlib

import pytest

from livebot.daemon.control import remote
from livebot.daemon.telegram import commands as telegram
from livebot.daemon.telegram.commands import TelegramCommands
from livebot.errors import OperationFailed
from ports.durations import DAY_MS
from tests.support.exchange import running, until
from tests.support.fleet import BTC, ETH, NOW, Fleet, a_runner, a_trade, health_of, write_config


@pytest.fixture
def fleet():
    return Fleet()


@pytest.fixture
def start(receivers, tmp_path, fleet, journal, alerts):
    @contextlib.asynccontextmanager
    async def start():
        commands = TelegramCommands(
            write_config(tmp_path, alerts=receivers.config), fleet, journal, alerts, health_of(fleet, journal)
        )
        async with running(commands.run()):
            await until(lambda: commands.listening.is_set() or alerts.recent)
            yield

    return start


@pytest.fixture
def ask(receivers):
    async def ask(text):
        replies = receivers.got["telegram"]
        before = len(replies)
        receivers.type(text)
        await until(lambda: len(replies) > before)
        return replies[-1]

    return ask


async def test_status_leads_with_what_lacks_a_stop_and_fits_one_message(start, ask, fleet):
    fleet.runners = [a_runner(f"C{number}/USDT:USDT", 2.0) for number in range(999)] + [a_runner(BTC, 0.5, 0.00002)]
    async with start():
        text = (await ask("/status"))["text"]
    assert text.startswith(
        "dip (paper)\nEquity 10,000.25, today +12.50\n1 WITHOUT A STOP\n1000 of 1000 runners hold a position"
    )
    assert f"position\n\n{BTC}/long\nlong 0.5, +0.25, 0.00002 WITHOUT A STOP" in text
    assert "And 980 more" in text


async def test_profit_is_by_period(start, ask, journal):
    journal.trade("r", "1", a_trade(5.0))
    journal.trade("r", "2", a_trade(-2.0, NOW - 10 * DAY_MS))
    await journal.commit()
    async with start():
        rows = [line.split() for line in (await ask("/profit"))["text"].splitlines()]
    assert ["Today", "+5.00", "1", "100%"] in rows
    assert ["30", "days", "+3.00", "2", "50%"] in rows


async def test_pause_and_resume_take_a_symbol_in_either_spelling(start, ask, fleet):
    async with start():
        assert f"{ETH} is paused" in (await ask("/pause@DipBot ethusdt"))["text"]
        assert "not traded" in (await ask("/pause SOLUSDT"))["text"]
        assert "not a perpetual's symbol" in (await ask("/resume all of it"))["text"]
        assert "/flatten [SYMBOL]" in (await ask("/start"))["text"]
        await ask("/resume")
    assert fleet.commands == [("pause", ETH), ("resume", None)]


async def test_a_command_that_cannot_be_saved_is_answered_and_the_next_is_heard(start, ask, fleet):
    async def pause_on_a_full_disk(symbol, direction):
        raise OperationFailed("That has taken effect, but would not survive a restart.")

    fleet.pause = pause_on_a_full_disk
    async with start():
        assert "would not survive a restart" in (await ask("/pause"))["text"]
        await ask("/resume")
    assert fleet.commands == [("resume", None)]


async def test_only_what_an_allowed_chat_types_for_this_bot_is_heard(start, ask, fleet, receivers):
    async with start():
        receivers.type("/pause", chat=666)
        receivers.type("/pause@OtherBot")
        receivers.type("/pause", forward_origin={"type": "hidden_user"})
        receivers.type("pause")
        await ask("/status")
    assert fleet.commands == []
    assert len(receivers.got["telegram"]) == 1


async def test_flatten_waits_for_its_asker_to_confirm_once(start, ask, fleet, receivers):
    async with start():
        question = await ask("/flatten BTCUSDT")
        receivers.press(question, "Flatten", chat=666)
        receivers.press(question, "Flatten", user=71)
        await until(lambda: receivers.answers)
        assert fleet.commands == []

        receivers.press(question, "Flatten")
        receivers.press(question, "Flatten")
        await until(lambda: len(receivers.answers) == 3 and len(receivers.got["telegram"]) == 2)
    assert fleet.commands == [("flatten", BTC)]
    assert "is flat, and the exchange agrees" in receivers.got["telegram"][-1]["text"]


async def test_a_declined_replaced_or_late_confirmation_closes_nothing(start, ask, fleet, receivers, monkeypatch):
    async with start():
        replaced, declined = await ask("/flatten"), await ask("/flatten")
        receivers.press(replaced, "Flatten")
        receivers.press(declined, "Keep")
        receivers.press(declined, "Flatten")
        monkeypatch.setattr(telegram, "_CONFIRM_SECONDS", -1)
        receivers.press(await ask("/flatten"), "Flatten")
        await until(lambda: len(receivers.answers) == 4)
    assert fleet.commands == []


async def test_a_flatten_that_does_not_finish_says_so(start, ask, fleet, receivers, monkeypatch):
    monkeypatch.setattr(remote, "ACTION_SECONDS", 0.01)
    fleet.exchange_answers.clear()
    async with start():
        receivers.press(await ask("/flatten"), "Flatten")
        await until(lambda: len(receivers.got["telegram"]) == 2)
    assert "flatten is NOT done" in receivers.got["telegram"][-1]["text"]


async def test_commands_from_before_a_restart_are_not_replayed(start, ask, fleet, receivers):
    async with start():
        await ask("/pause")
    for _ in range(150):
        receivers.type("/resume")
    async with start():
        await until(lambda: "not carried out" in receivers.got["telegram"][-1]["text"])
        await ask("/pause BTCUSDT")
    assert fleet.commands == [("pause", None), ("pause", BTC)]


async def test_a_rate_limit_delays_the_reply_but_not_the_command(start, fleet, receivers):
    receivers.rate_limit("telegram", 1)
    async with start():
        receivers.type("/pause")
        receivers.type("/resume")
        await until(lambda: len(receivers.got["telegram"]) == 2)
    assert [reply["text"].endswith("again.") for reply in receivers.got["telegram"]] == [False, True]
    assert receivers.too_early == 0


async def test_a_token_shared_with_another_bot_is_alerted(start, receivers, alerts):
    receivers.conflict = True
    async with start():
        (alert,) = alerts.recent
    assert alert.kind == "telegram_failed"
    assert "a Telegram token of its own" in alert.message


async def test_a_side_and_finish_are_taken_as_words_or_as_options(start, ask, fleet):
    fleet.runners.append(a_runner(BTC, direction="short"))
    async with start():
        assert f"{BTC} short is paused" in (await ask("/pause BTCUSDT Short"))["text"]
        assert "is finishing" in (await ask("/pause \N{EM DASH}finish --symbol btcusdt long"))["text"]
        assert "needs a value" in (await ask("/flatten --symbol"))["text"]
        await ask("/finish")
    assert fleet.commands == [("pause", BTC, "short"), ("finish", BTC, "long"), ("finish", None)]


async def test_close_names_the_position_and_asks_first(start, ask, fleet, receivers):
    async with start():
        assert "p1: long 0.5 at 99.5, stop 97" in (await ask("/status BTCUSDT"))["text"]
        assert "Send /close ID" in (await ask("/close"))["text"]
        assert "No position p7" in (await ask("/close p7"))["text"]
        question = await ask("/close P1")
        assert (f"Position p1 ({BTC} long 0.5)" in question["text"], fleet.commands) == (True, [])
        receivers.press(question, "Close")
        await until(lambda: fleet.commands)
    assert fleet.commands == [("close", "p1", BTC, "long")]


async def test_it_answers_in_the_topic_where_it_was_asked(start, receivers):
    replies = receivers.got["telegram"]
    async with start():
        receivers.type("/status", message_thread_id=5)  # a reply in a group without topics
        receivers.type("/flatten", message_thread_id=42, is_topic_message=True)
        await until(lambda: len(replies) == 2)
        receivers.press(replies[1], "Flatten")
        await until(lambda: len(replies) == 3)
    assert [reply.get("message_thread_id") for reply in replies] == [None, 42, 42]


async def test_status_claims_nothing_that_the_bot_has_not_read(start, ask, fleet):
    fleet.runners, fleet.state.balance_read = [a_runner(BTC, reconciled=False)], False
    async with start():
        text = (await ask("/status BTCUSDT"))["text"]
    assert ("Equity unknown" in text, "Positions are unknown" in text, "flat" in text) == (True, True, False)
