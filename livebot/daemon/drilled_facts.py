"""What a drill has shown about an account's stops, kept in the state folder for the bot that trades there."""

import hashlib

import msgspec
import structlog
from msgspec import Struct

from livebot.config import Config
from livebot.live.core.stop_facts import StopFacts
from ports.exchange import Credentials
from ports.snapshots import write_atomically

FACTS_FILE = "stop-facts.json"

log = structlog.get_logger()


class _Saved(Struct):
    account: str
    facts: StopFacts


def account_digest(config: Config, credentials: Credentials) -> str:
    """Differs by venue, environment and key, and gives none of them away."""
    exchange = config.exchange
    return hashlib.sha256(f"{exchange.venue}|{exchange.base_url}|{credentials.key}".encode()).hexdigest()[:16]


def save_facts(config: Config, credentials: Credentials, facts: StopFacts) -> None:
    saved = _Saved(account_digest(config, credentials), facts)
    write_atomically(config.state_dir / FACTS_FILE, msgspec.json.encode(saved))


def load_facts(config: Config, credentials: Credentials) -> StopFacts | None:
    """None unless a drill saved them for this account. The bot checks their position mode later, against the venue."""
    path = config.state_dir / FACTS_FILE
    try:
        saved = msgspec.json.decode(path.read_bytes(), type=_Saved)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        log.warning("drill_facts_ignored", path=str(path), reason=str(error))
        return None
    if saved.account != account_digest(config, credentials):
        log.warning("drill_facts_ignored", path=str(path), reason="the drill used another exchange or API key")
        return None
    return saved.facts
