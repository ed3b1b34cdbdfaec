"""The decision log for a terminal, which nothing that a model wrote can steer."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from livebot.errors import UserError
from livebot.llm.formatting import figure, moment
from livebot.llm.names import short_name
from livebot.redaction import printable
from ports.decisions import CycleRecord, DecisionRecord
from ports.journal import JOURNAL_FILE, JournalError, JournalReader

T = TypeVar("T")


def list_cycles(state_dir: Path, last: int, as_json: bool) -> str:
    """Oldest first, and without prompts."""
    cycles = read_journal(state_dir, lambda journal: journal.cycles(last))[::-1]
    if as_json:
        return json.dumps(msgspec.to_builtins(cycles))
    if not cycles:
        return "No cycle has run yet. In a bot that a model steers, the first follows the next closed bar."
    return printable("\n".join(line for cycle in cycles for line in _summary(cycle)))


def show_cycle(state_dir: Path, number: int, as_json: bool) -> str:
    cycle = read_journal(state_dir, lambda journal: journal.cycle(number))
    if cycle is None:
        raise UserError(f"The decision log has no cycle {number}. Leave out --cycle to list the latest.")
    if as_json:
        return json.dumps(msgspec.to_builtins(cycle))
    parts = {
        "Candidates": "\n".join(f"{short_name(name)} ({', '.join(tags)})" for name, tags in cycle.candidates.items()),
        "System prompt": cycle.system_prompt,
        "User prompt": cycle.user_prompt,
        "Thinking": cycle.thinking,
        f"Reply (finish reason {cycle.finish_reason!r})": cycle.reply,
        "Reasoning": cycle.reasoning,
    }
    # The margin keeps a reply from passing its own lines off as the log's.
    texts = (f"\n{title}\n| " + "\n| ".join(text.splitlines()) for title, text in parts.items() if text)
    return printable("\n".join([*_summary(cycle), *texts]))


def read_journal(state_dir: Path, query: Callable[[JournalReader], T]) -> T:
    try:
        with JournalReader(state_dir / JOURNAL_FILE) as journal:
            return query(journal)
    except JournalError as error:
        raise UserError(str(error)) from None


def _summary(cycle: CycleRecord) -> Iterator[str]:
    tokens = f"{cycle.input_tokens:,} tokens in, {cycle.output_tokens:,} out, {cycle.day_tokens:,} today"
    cost = f"{cycle.model}, {cycle.seconds:.1f} s, {tokens}"
    yield f"Cycle {cycle.number}  {moment(cycle.time)} UTC  {cycle.state}  {cost}"
    for line in filter(None, [cycle.error, *cycle.notes, *map(_decision, cycle.decisions)]):
        yield "  " + " ".join(line.split())


def _decision(decision: DecisionRecord) -> str:
    line = f"{short_name(decision.symbol)} {decision.action}"
    if decision.size_usd is not None:
        levels = f"stop {figure(decision.stop_loss, 10)}, target {figure(decision.take_profit, 10)}"
        line += f" {decision.size_usd:.2f} USD at {decision.leverage}x, {levels}"
    line += f": {decision.result}" + (f" ({decision.why})" if decision.why else "")
    return line + (f", {decision.detail}" if decision.detail else "")
