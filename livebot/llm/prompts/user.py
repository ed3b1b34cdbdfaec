"""The user prompt: the account and the market, as one cycle finds them."""

import json
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from livebot.config.llm import LlmConfig
from livebot.llm.formatting import MISSING, figure, moment, money, percent, price, span
from livebot.llm.market.briefing import Briefing
from livebot.llm.names import base_of, short_name
from livebot.llm.portfolio import HeldPosition, Portfolio
from livebot.llm.prompts import coin_text
from livebot.llm.proposals.limits import liquidation_price
from ports.coin_feeds import OiRank
from ports.decisions import CycleRecord
from ports.records import Trade
from ports.rules import MarketRules, exact

_RECENT_TRADES = 10
_MOST_REJECTIONS = 20


class PromptInputs(Struct, frozen=True):
    number: int
    running_ms: int
    account: Portfolio
    briefing: Briefing
    previous: CycleRecord | None
    halts: Mapping[str, str]  # why a symbol's runners take no entries


def user_prompt(config: LlmConfig, inputs: PromptInputs) -> str:
    account, briefing = inputs.account, inputs.briefing
    candidates = [symbol for symbol in briefing.selection.sources if symbol not in account.sides()]
    sections: dict[str, Iterable[str]] = {
        "Status": [f"Time {moment(briefing.time)} UTC. Cycle {inputs.number}. Running for {span(inputs.running_ms)}."],
        "Bitcoin": coin_text.overview(briefing.coins[briefing.bitcoin]) if briefing.bitcoin else [MISSING],
        "Account": [_account(account)],
        "Recent trades, newest first": map(_trade, account.trades[:_RECENT_TRADES]),
        "Not carried out last cycle": _rejections(inputs.previous),
        "Positions": (line for symbol in account.sides() for line in _coin(symbol, config, inputs)),
        "Candidates": (line for symbol in candidates for line in _coin(symbol, config, inputs)),
    }
    if config.context.oi_ranking:
        ranking = briefing.selection.oi_ranking
        sections["Fastest growth of open interest"] = [MISSING] if ranking is None else map(_rank, ranking)
    texts = (f"# {title}\n" + ("\n".join(lines).strip() or "None.") for title, lines in sections.items())
    return "\n\n".join([*texts, "Give your reasoning and your decision now."])


def _account(account: Portfolio) -> str:
    used = f"{account.margin / account.equity:.1%}" if account.equity > 0 else "all"
    unrealised = account.equity - account.balance
    return (
        f"Equity {money(account.equity)} USD. Available {money(account.available)}. Margin in use: {used} of equity. "
        f"Unrealised {unrealised:+.2f}. Result today {account.day_result:+.2f}. Positions: {len(account.sides())}."
    )


def _trade(trade: Trade) -> str:
    return (
        f"{moment(trade.exit_time)} {short_name(trade.symbol)} {trade.side}: {figure(trade.entry_price, 8)} to "
        f"{figure(trade.exit_price, 8)}, {trade.net_pnl:+.2f} USD after costs ({percent(trade.pnl_percent)} in price), "
        f"held {span(trade.exit_time - trade.entry_time)}, ended by {_quoted(trade.exit_reason)}"
    )


def _rejections(previous: CycleRecord | None) -> Iterator[str]:
    if previous is None:
        return
    if previous.state == "failed" and previous.finish_reason:
        yield f"Your whole reply was refused: {_quoted(previous.error)}"
    unmet = [each for each in previous.decisions if each.result in ("rejected", "failed", "unconfirmed")]
    for each in unmet[:_MOST_REJECTIONS]:
        asked = _quoted(f"{short_name(each.symbol)} {each.action}")
        yield f"{asked}: {each.why or each.result}, {_quoted(each.detail)}"


def _quoted(text: str) -> str:
    """Words from the model or the exchange stay on one line, in quotes, and form no tag."""
    return json.dumps(text[:300], ensure_ascii=False).replace("<", "\\u003c")


def _coin(symbol: str, config: LlmConfig, inputs: PromptInputs) -> Iterator[str]:
    briefing, account = inputs.briefing, inputs.account
    sources = briefing.selection.sources.get(symbol)
    yield f"\n## {short_name(symbol)}" + (f" (from: {', '.join(sources)})" if sources else "")
    coin = briefing.coins[symbol]
    for held in account.positions:
        if held.symbol == symbol:
            yield from _position(held, coin.rules, config, account.time)
    if barred := briefing.entry_barred(symbol):
        yield f"No entry: {barred.detail}."
    elif halt := inputs.halts.get(symbol):
        yield f"No entry: {_quoted(halt)}."
    yield from coin_text.details(coin, config.context)


def _position(held: HeldPosition, rules: MarketRules, config: LlmConfig, now: int) -> Iterator[str]:
    def gain(at: float | None) -> str:
        return percent(at and (at / held.entry_price - 1) * (100 if held.side == "long" else -100))

    yield (
        f"Held {held.side} for {span(now - held.entry_time)}: {figure(held.quantity, 10)} coins worth {held.value:.2f} "
        f"USD, entered at {price(held.entry_price, rules)}. Unrealised {held.pnl:+.2f} USD ({gain(held.price)} in "
        f"price; at best {gain(held.best_price)})."
    )
    if held.foreign:
        yield "Someone else opened it, and you cannot close it."
        return
    stop = price(held.stop_loss, rules) + ("" if held.covered else " (not yet on the exchange)")
    target = price(held.take_profit, rules)
    yield f"Stop {stop if held.stop_loss else 'none'}. Target {target if held.take_profit else 'none'}."
    if held.leverage:
        tier = config.limits.tier(base_of(held.symbol))
        liquidation = price(float(liquidation_price(held.side, exact(held.entry_price), held.leverage, tier)), rules)
        yield f"Leverage {held.leverage}. Margin {held.margin:.2f} USD. Liquidation near {liquidation} if isolated."


def _rank(row: OiRank) -> str:
    moved = "" if row.price_delta_percent is None else f", price {percent(row.price_delta_percent)}"
    return f"{short_name(row.symbol)}: {percent(row.oi_delta_percent)} ({figure(row.oi_delta_value)} USD){moved}"
