"""Checks what a worker says. Strategy code can reach around the env's own checks, so each limit is applied again."""

import msgspec

from livebot.book.commands import NewEntry
from livebot.errors import UserError
from livebot.strategy.calls import MAX_HISTORY_BARS, MAX_PORTFOLIO_COMMANDS, Batch, Call, Failure, Reply, StrategyInfo
from livebot.strategy.command_buffer import CommandBuffer, check_new_id
from livebot.strategy.state_keeper import MAX_STATE_BYTES
from ports.market import TIMEFRAME_MS

MAX_REQUIRED_SYMBOLS = 50  # the daemon holds their bars for each runner
MAX_REQUIRED_POOLS = 20
MAX_INFO_BYTES = 64 << 10
LONGEST_FAILURE = 500
MALFORMED = (ValueError, TypeError, RecursionError, msgspec.MsgspecError)

_LONGEST_NAME = 500
_STATE_WRAPPER_BYTES = 100

_decode_outcome = msgspec.json.Decoder(Reply | Failure).decode


def check_info(info: StrategyInfo) -> None:
    """Raises `UserError` for declarations that a bot cannot serve."""
    if max(len(info.name), len(info.version)) > _LONGEST_NAME:
        raise UserError(f"A strategy's name and version may have {_LONGEST_NAME} characters each.")
    if len(msgspec.json.encode(info)) > MAX_INFO_BYTES:
        raise UserError(f"{info.name}: its declarations are over {MAX_INFO_BYTES:,} bytes.")
    if unknown := {*info.required_timeframes, *info.required_series, *info.timeframes_at_close} - TIMEFRAME_MS.keys():
        raise UserError(f"{info.name}: {min(unknown)!r} is not a timeframe.")
    counts = [("required_timeframes", bars) for bars in info.required_timeframes.values()]
    counts += [("required_symbols", bars) for bars in info.required_symbols.values()]
    if len(info.required_symbols) > MAX_REQUIRED_SYMBOLS:
        raise UserError(f"{info.name}: required_symbols may name {MAX_REQUIRED_SYMBOLS} symbols.")
    if len(info.required_pools) > MAX_REQUIRED_POOLS:
        raise UserError(f"{info.name}: required_pools may name {MAX_REQUIRED_POOLS} series.")
    for member, bars in [("warmup_bars", info.warmup_bars or 0), *counts]:
        if not 0 <= bars <= MAX_HISTORY_BARS:
            raise UserError(f"{info.name}: {member} asks for {bars:,} bars, and a bot keeps 0 to {MAX_HISTORY_BARS:,}.")


def outcome_of(call: Call, raw: msgspec.Raw) -> Reply | Failure:
    """Raises one of `MALFORMED` for an outcome that is refused."""
    outcome: Reply | Failure = _decode_outcome(raw)
    if isinstance(outcome, Failure):
        # Only this side knows of timeouts and of its own faults.
        return Failure("state" if outcome.kind == "state" else "raised", outcome.message[:LONGEST_FAILURE])
    if len(outcome.state.encode()) > MAX_STATE_BYTES + _STATE_WRAPPER_BYTES:
        raise ValueError(f"the state is over {MAX_STATE_BYTES:,} bytes")
    buffer = CommandBuffer()
    for command in outcome.commands:
        buffer.add(command)
        check_new_id(command, call.book.last_id)
    if call.portfolio:
        _check_batches(outcome.batches)
    return outcome


def _check_batches(batches: list[Batch]) -> None:
    """Their ids are checked where the books are known, by `PortfolioDriver`."""
    again = CommandBuffer(MAX_PORTFOLIO_COMMANDS)
    for number, batch in enumerate(batches):
        for commands in batch.values():
            entries = [index for index, command in enumerate(commands) if isinstance(command, NewEntry)]
            if entries != ([0] if number else []):
                raise ValueError("its commands are not in the batches that a portfolio makes")
            for command in commands:
                again.add(command)
