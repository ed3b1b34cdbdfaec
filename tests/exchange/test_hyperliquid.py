"""Where Hyperliquid differs: its wallet, budget of actions, bounded orders, mark price and quiet bars."""

import asyncio
from decimal import Decimal
from random import Random

import pytest
from msgspec.structs import replace

from livebot.config.exchange import ExchangeConfig
from livebot.live.core.client_ids import ClientIds, origin_of, random_token
from livebot.live.core.orders import Role
from livebot.simulator import Instrument, Quirks, Simulator, loop_clock
from livebot.simulator.venues.hyperliquid.wallets import AGENT, OWNER, OWNER_KEY
from ports.durations import DAY_MS
from ports.exchange import Credentials, UnusableSecret, open_exchange, usable_secret
from ports.exchange.connection.ccxt_bridge import CcxtError, word
from ports.execution import Accepted, Cause, Deferred, KeyRefused, Rejected, Unknown
from tests.support.exchange import ETH, Heard, opened, order, running, trading, until
from tests.support.stage import limit, staged, stop_at
from tests.support.virtual_time import in_virtual_time

VENUE = "hyperliquid"
here = pytest.mark.parametrize("venue", [VENUE])
QUIET = Quirks(bar_opens_without_trade=False)


def actions(sim):
    return [each.params for each in sim.requests if each.name.startswith("POST /exchange")]


@in_virtual_time
async def test_names_ticks_and_tiers():
    async with opened(VENUE, symbols={"BTCUSDC": 60_000, "1000PEPEUSDC": "0.0123"}) as (sim, exchange):
        assert exchange.symbols() == ["BTC/USDC:USDC", pepe := "KPEPE/USDC:USDC"]
        rules = exchange.rules("BTC/USDC:USDC")
        rounded = [rules.round_price(price) for price in (1.23456, 9_999.94, 9_999.96, 10_000.6, 123_456.7)]
        assert rounded == [Decimal(each) for each in ("1.235", "9999.9", "10000", "10001", "123457")]
        assert isinstance(await exchange.port.place(order("market", 2_000, symbol=pepe)), Accepted)
        assert sim.position("1000PEPEUSDC") == (await exchange.port.positions())[0].quantity == 2_000
        assert (await exchange.port.margin("USDC")).balance == sim.wallet


@in_virtual_time
async def test_the_exact_actions():
    async with opened(VENUE) as (sim, exchange):
        sent = [
            order("market", 1),
            order("stop", 1, 2400),
            order("take_profit", 1, 2600),
            order("stop", 1, 2550, reduces=False),
        ]
        sent += [
            order("limit", 1, 2400, post_only=True),
            order("stop", "0.005", 2200),
            order("market", 1, reduces=True),
        ]
        for each in sent:
            assert isinstance(await exchange.port.place(each), Accepted)
        await exchange.port.cancel(sent[4])
        *placed, cancelled = actions(sim)

    def trigger(price, kind):
        return {"trigger": {"isMarket": True, "triggerPx": price, "tpsl": kind}}

    expected = [
        (True, "2625", "1", False, {"limit": {"tif": "Ioc"}}),
        (False, "2160.1", "1", True, trigger("2400", "sl")),
        (False, "2340.1", "1", True, trigger("2600", "tp")),
        (True, "2805", "1", False, trigger("2550", "sl")),
        (True, "2400", "1", False, {"limit": {"tif": "Alo"}}),
        (False, "2000.1", "0.005", True, trigger("2200", "sl")),
        (False, "2375.1", "1", True, {"limit": {"tif": "Ioc"}}),
    ]
    for body, request, terms in zip(placed, sent, expected, strict=True):
        item = {"a": 0, **dict(zip("bpsrt", terms, strict=True)), "c": f"0x{request.client_id}"}
        assert body["action"] == {"type": "order", "orders": [item], "grouping": "na"}
        assert 4_900 < body["expiresAfter"] - body["nonce"] <= 5_000
    assert cancelled["action"] == {
        "type": "cancelByCloid",
        "cancels": [{"asset": 0, "cloid": f"0x{sent[4].client_id}"}],
    }


@here
@staged
async def test_no_builder_fee_or_referrer_request_leaves(stage):
    sim, bot = await stage.start(leverage=3)
    await stage.go_long(1, stop_loss=90, take_profit=110)
    await stage.bar(stop_at(95))
    await bot.restart()
    await stage.trade_at(111)
    assert {each.name for each in sim.requests if "/info" not in each.name} == {
        f"POST /exchange {kind}" for kind in ("order", "cancelByCloid", "updateLeverage")
    }
    assert not [body for body in actions(sim) if "builder" in body["action"]]
    assert sim.dialect.referrer is None


@in_virtual_time
async def test_ccxt_has_no_key_and_could_not_send_its_own_actions():
    async with opened(VENUE) as (_, exchange):
        ccxt = exchange._client.ccxt
        assert not ccxt.privateKey
        for action in {"type": "setReferrer"}, {"type": "approveBuilderFee"}, {"type": "order", "builder": {}}:
            with pytest.raises(CcxtError, match="sends no such action"):
                word(ccxt.privatePostExchange({"action": action}))


@pytest.mark.parametrize(
    ("account", "secret", "complaint"),
    [
        (OWNER, OWNER_KEY, "can withdraw"),
        (AGENT, None, "is an API wallet's address"),
        ("0x" + "12" * 20, None, "unknown to the venue"),
        (OWNER, "0x" + "34" * 32, "not approved"),
    ],
)
@in_virtual_time
async def test_a_wrong_address_or_key_is_named_and_never_reads_as_flat(account, secret, complaint):
    sim = Simulator(VENUE, wall=loop_clock())
    keys = Credentials(account, secret or sim.api_secret)
    async with open_exchange(VENUE, keys, transport=sim.network, wall_clock=sim.clock.seconds) as exchange:
        with pytest.raises(KeyRefused, match=complaint):
            await exchange.port.positions()
        assert (await exchange.port.place(order("market", 1))).cause is Cause.ACCOUNT
    assert actions(sim) == []


@pytest.mark.parametrize("secret", [OWNER, "0x" + "0" * 64, "twelve words", OWNER_KEY[:-1]])
def test_a_secret_that_is_no_private_key_is_refused_unquoted(secret):
    with pytest.raises(UnusableSecret, match="64 hex digits") as refusal:
        usable_secret(VENUE, secret)
    assert secret not in str(refusal.value)


@pytest.mark.parametrize(("venue", "account"), [(VENUE, OWNER_KEY), ("bybit", OWNER)])
def test_the_config_takes_only_an_address_and_only_here(venue, account):
    with pytest.raises(ValueError, match="account"):
        ExchangeConfig(id=venue, account=account)


@pytest.mark.parametrize("demo", [False, True])
@in_virtual_time
async def test_a_sub_account_trades_on_either_network(demo):
    sim = Simulator(VENUE, wall=loop_clock())
    sim.dialect.wallets.account, sim.dialect.testnet = (address := "0x" + "56" * 20), demo
    keys = Credentials(address, sim.api_secret)
    async with open_exchange(VENUE, keys, demo=demo, transport=sim.network, wall_clock=sim.clock.seconds) as exchange:
        assert isinstance(await exchange.port.place(order("market", 1)), Accepted)
    assert (sim.position(ETH), actions(sim)[0]["vaultAddress"]) == (1, address)


@in_virtual_time
async def test_an_expiring_wallet_is_told_once_a_day_until_it_is_refused():
    async with trading(VENUE) as (sim, port, heard):
        await asyncio.sleep(600)
        assert heard.notices == []
        sim.dialect.wallets.agents[AGENT] = sim.clock.wall() + 10 * DAY_MS
        await asyncio.sleep(1_800)
        [(kind, message)] = heard.notices
        assert (kind, "expires at 2027-01-12" in message) == ("wallet_expiry", True)
        sim.dialect.wallets.agents[AGENT] = sim.clock.wall() + 400_000
        await asyncio.sleep(800)
        assert len(heard.notices) == 2
        with pytest.raises(KeyRefused, match="expired"):
            await port.positions()


@here
@staged
async def test_a_trailing_stop_slows_and_then_rests_so_that_exits_keep_their_budget(stage):
    sim = stage.open().sim
    sim.dialect.budget.used = 7_500
    bot = await stage.new_bot().start()
    await stage.go_long(1, stop_loss=80)
    await stage.wait(61)
    for price in range(81, 86):
        await stage.bar(stop_at(price))
    assert stage.resting("stop") == [(81, 1)]
    assert "slowed to one a minute" in bot.alerted("venue_notice")[0].message
    await stage.wait(70)
    assert stage.resting("stop") == [(85, 1)]

    sim.dialect.budget.used = sim.dialect.budget.cap - 900
    await stage.wait(310)
    await stage.bar(lambda env: (stop_at(90)(env), limit(95, 1)(env)))
    await stage.wait(200)
    assert (stage.resting("stop"), stage.resting("entry")) == ([(85, 1)], [])
    assert "No stop is moved" in bot.alerted("venue_notice")[-1].message
    await stage.bar(lambda env: env.close_position())
    assert (stage.position(), sim.dialect.budget.refusals) == (0, 0)


@pytest.mark.parametrize("as_items", [True, False])
@in_virtual_time
async def test_a_spent_budget_defers_for_ten_seconds_and_still_lets_cancels_go(as_items):
    async with trading(VENUE, quirks=Quirks(refusals_come_as_items=as_items)) as (sim, port, heard):
        await port.place(rung := order("limit", 1, 2400))
        sim.dialect.budget.used = sim.dialect.budget.cap
        outcome = await port.place(order("stop", 1, 2300))
        assert (type(outcome), outcome.retry_after) == (Deferred, 10)
        assert "actions_spent" in dict(heard.notices)
        assert isinstance(await port.cancel(rung), Accepted)
        await asyncio.sleep(10.1)
        assert isinstance(await port.place(order("stop", 1, 2300)), Accepted)


@in_virtual_time
async def test_refusals_keep_the_venues_words_and_a_429_proves_nothing():
    async with opened(VENUE) as (sim, exchange):
        port = exchange.port
        assert await port.place(order("limit", "0.001", 2400)) == Rejected(
            Cause.INVALID, "Order must have minimum value of $10. asset=0"
        )
        sim.faults.refuse("place", 0, "Not on Mondays.")
        assert await port.place(order("market", 1)) == Unknown("Not on Mondays. asset=0", unlisted_code=True)
        sim.faults.answer("place", 429, "null", executed=True)
        assert isinstance(await port.place(order("market", 1)), Unknown)
        sim.faults.reject("place_stop", "crossed")  # though the mark price is nowhere near
        assert (await port.place(order("stop", 1, 2400))).cause is Cause.BUSY
        assert sim.position(ETH) == 1


@in_virtual_time
async def test_a_late_action_expires_and_a_wrong_clock_is_mended():
    async with opened(VENUE) as (sim, exchange):
        sim.faults.delay_request("place", 60)
        assert isinstance(await exchange.port.place(order("market", 1)), Unknown)
        await asyncio.sleep(60)
        assert sim.position(ETH) == 0
        sim.faults.skew_clock(7)
        assert isinstance(await exchange.port.place(order("market", 1)), Accepted)
        assert sim.position(ETH) == 1


@here
@staged
async def test_a_stop_fires_on_the_mark_price_alone(stage):
    sim, bot = await stage.start()
    await stage.go_long(1, stop_loss=95)
    sim.move_mark(94)
    await stage.wait(2)
    assert (sim.price(), stage.position(), [t.exit_reason for t in bot.disk.trades.values()]) == (100, 0, ["stop_loss"])


@here
@pytest.mark.parametrize("rests", [False, True])
@pytest.mark.parametrize("crossed", ["refused", "fired"])
@staged
async def test_a_jump_past_a_stops_bound_still_closes_the_position(stage, rests, crossed):
    sim, _ = await stage.start(sim={"quirks": Quirks(fired_remainder_rests=rests, crossed_trigger=crossed)})
    await stage.go_long(1, stop_loss=95)
    await stage.trade_at(70, gap=True)
    await stage.wait(10)
    assert (stage.position(), sim.open_orders()) == (0, [])


@pytest.mark.parametrize("mode", ["default", "unifiedAccount", "portfolioMargin"])
@in_virtual_time
async def test_the_balance_leaves_out_open_profit_in_each_account_mode(mode):
    async with opened(VENUE) as (sim, exchange):
        sim.dialect.abstraction = mode
        sim.manual_order("buy", 1, ETH)
        sim.trade_at(2600, ETH)
        assert (await exchange.port.margin("USDT")).balance == sim.wallet


@in_virtual_time
async def test_many_symbols_share_one_read_of_fills_across_pages():
    async with opened(VENUE, symbols=[Instrument.of(f"C{n}USDC") for n in range(20)]) as (sim, exchange):
        since = exchange.now()
        for number in range(2_100):
            sim.manual_order("sell" if number // 20 % 2 else "buy", 1, f"C{number % 20}USDC")
        read = await asyncio.gather(*(exchange.port.fills(symbol, since) for symbol in exchange.symbols()))
        assert [len(fills) for fills in read] == [105] * 20
        assert sum(each.operation == "read_fills" for each in sim.requests) == 2


@in_virtual_time
async def test_a_delisted_coin_takes_no_entry_and_keeps_the_others_numbers():
    async with trading(VENUE) as (sim, port, heard):
        await port.place(order("market", 1))
        sim.delist(ETH)
        await asyncio.sleep(610)
        assert (heard.fills[-1].forced, port.rules(ETH).closed_because) == ("settlement", "it is no longer listed")
        assert isinstance(await port.place(replace(order("market", "0.01"), symbol="BTC/USDT:USDT")), Accepted)


@in_virtual_time
async def test_a_quiet_coins_bars_close_by_the_clock_and_are_flat_without_trades():
    heard = Heard()
    async with opened(VENUE, quirks=QUIET) as (sim, exchange):
        feed = exchange.feed("1m")
        feed.subscribe(ETH, after=None, warmup=5)
        async with running(feed.run(heard)):
            await until(lambda: heard.history)
            for price in 2510, None, None, 2490:
                if price:
                    sim.trade_at(price, ETH)
                await asyncio.sleep((sim.market().tape.end - sim.clock.wall()) / 1000)
                sim.close_bar()
                await asyncio.sleep(5)
            assert [(c.bar.close, c.bar.volume) for c in heard.closed()] == [(2510, 1), (2510, 0), (2510, 0), (2490, 1)]
            assert (heard.gaps, heard.faults) == ([], [])


@in_virtual_time
async def test_a_download_gets_the_last_5000_bars_with_holes_made_flat():
    async with opened(VENUE, history=8_000) as (sim, exchange):
        forming = sim.market().tape.start
        sim.hide_bars(forming - 200 * 60_000, forming - 101 * 60_000, ETH)
        bars = await exchange.data.candles(ETH, "1m", forming - 30 * DAY_MS, forming)
        assert [bar.time for bar in bars] == list(range(forming - 4_999 * 60_000, forming, 60_000))
        assert {(bar.low, bar.high, bar.volume) for bar in bars[-200:-100]} == {(bars[-201].close,) * 2 + (0,)}


@pytest.mark.parametrize("seed", range(20))
def test_ownership_is_read_from_128_bits(seed):
    chance = Random(seed)
    epoch = ("000000", "zzzzzz", *[random_token(chance, 6)] * 18)[seed]
    ids = ClientIds("bot", epoch, chance, packed=True)
    for direction in "long", "short", "net":
        for role in Role.__args__:
            name = ids.new(direction, role)
            assert (len(name), f"{int(name, 16):032x}") == (32, name)
            assert ids.own(name)[:4] == (ids.bot, epoch, direction, role)
            assert ClientIds("another", epoch, chance).own(name) is None
    assert not any(origin_of(f"{chance.getrandbits(128):032x}") for _ in range(100))


@in_virtual_time
async def test_history_and_settings_of_many_coins_starve_neither_the_accounts_reads_nor_exits():
    names = [f"C{letter}USDT" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ"]
    async with opened(VENUE, symbols=dict.fromkeys(["ETHUSDT", *names], 2500)) as (_, exchange):
        port, now = exchange.port, asyncio.get_running_loop().time
        await port.place(entry := order("market", 1))

        async def crowd(symbol):
            while True:
                await exchange.data.last_candles(symbol, "1m", 5)

        async def check(symbol):
            while True:
                await port.prepare(symbol, hedge=False, leverage=None, margin=None)

        async def both():
            await asyncio.gather(*(work(symbol) for symbol in exchange.symbols() for work in (crowd, check)))

        async with running(both()):
            for _ in range(6):
                await asyncio.sleep(15)
                began = now()
                assert all(await asyncio.gather(port.positions(), port.look_up(entry), port.fills(ETH, 0)))
                assert await port.open_orders([ETH]) == []
                assert now() - began < 16
            stops = [await port.place(order("stop", "0.01", 2400)) for _ in range(170)]
        assert all(isinstance(stop, Accepted) for stop in stops)
