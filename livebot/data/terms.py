"""The file in which `download` keeps a market's terms, and the terms that a config's backtest trades on."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from livebot.config.model import Config
from livebot.data.folder import terms_name
from livebot.errors import UserError
from ports.snapshots import write_atomically
from ports.terms import BASE_FEES, FALLBACK_MAINTENANCE_RATE, MarketTerms

NO_TIERS = f"the maintenance margin is taken as {FALLBACK_MAINTENANCE_RATE:.1%}, and leverage is not capped by size"


class SavedTerms(Struct, frozen=True):
    format: Literal[1]
    venue: str
    terms: MarketTerms


def save_terms(folder: Path, symbol: str, venue: str, terms: MarketTerms) -> MarketTerms:
    """Tiers that an earlier run saved are kept if this one has none, as when it lacks the key."""
    path = folder / terms_name(symbol)
    if earlier := _read(path):
        if earlier.venue != venue:
            raise UserError(f"{path} holds data of {earlier.venue}, not {venue}. Choose another folder with --data.")
        terms = replace(terms, tiers=terms.tiers or earlier.terms.tiers)
    if terms.rules:  # a market that is closed today was open when its bars were made
        terms = replace(terms, rules=replace(terms.rules, closed_because=None))
    write_atomically(path, msgspec.json.format(msgspec.json.encode(SavedTerms(1, venue, terms))) + b"\n")
    return terms


def terms_for(config: Config, symbol: str, folder: Path) -> tuple[MarketTerms, list[str]]:
    """The downloaded terms under the config's own, and notes on what is not known."""
    saved, notes = _read(folder / terms_name(symbol)), []
    terms = saved.terms if saved else MarketTerms()
    if saved and saved.venue.removesuffix("-demo") != config.exchange.id:
        notes.append(f"the order rules and margin tiers are those of {saved.venue}, where the data came from")
        terms = replace(terms, fees=None)
    if stated := config.backtest.markets.get(symbol):
        if not terms.rules and (unknown := [name for name in ("tick", "step") if getattr(stated, name) is None]):
            notes.append(f"backtest.markets gives no {' or '.join(unknown)}, so that rounding is not applied")
        terms = replace(terms, rules=stated.rules(symbol, terms.rules))
    if not terms.rules:
        notes.append(
            "the data came without the venue's rules, so the tick, lot step and minimum size are not applied. "
            "Run `livebot download`, or give backtest.markets"
        )
    if not terms.tiers:
        notes.append(f"the data came without margin tiers, so {NO_TIERS}")
    return replace(terms, fees=config.backtest.fees(terms.fees or BASE_FEES.get(config.exchange.id))), notes


def _read(path: Path) -> SavedTerms | None:
    try:
        saved = msgspec.json.decode(path.read_text("utf-8-sig"), type=SavedTerms)
        _check(saved.terms)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, ArithmeticError, msgspec.MsgspecError) as error:
        raise UserError(f"Cannot read {path}: {error}. Delete it, and run `livebot download` again.") from None
    return saved


def _check(terms: MarketTerms) -> None:
    """The file is plain JSON, which people will edit."""
    if rules := terms.rules:
        sizes = (rules.tick, rules.step, rules.max_limit_quantity, rules.max_market_quantity)
        if not all(size.is_finite() and size > 0 for size in sizes):
            raise ValueError("the tick, the step and the largest quantities must be above 0")
        if not all(size.is_finite() and size >= 0 for size in (rules.min_quantity, rules.min_notional)):
            raise ValueError("a minimum must be 0 or more")
    caps = [tier.notional_cap for tier in terms.tiers]
    if caps != sorted(caps) or not all(0 < each.maintenance_rate < 1 <= each.max_leverage for each in terms.tiers):
        raise ValueError("tiers go from the smallest up, with a leverage of 1 or more and the rate as a fraction")
    if terms.fees and not (abs(terms.fees.maker) < 0.01 and 0 <= terms.fees.taker < 0.01):
        raise ValueError("fees are fractions, so write 0.05% as 0.0005")
