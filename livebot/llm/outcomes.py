"""Writes into the decision log what was proposed, and what the account shows to have come of it."""

from collections.abc import Sequence

from livebot.llm.formatting import figure
from livebot.llm.orders import opened_in
from livebot.llm.portfolio import HeldPosition
from livebot.llm.proposals.screening import Proposal, Rejection
from ports.decisions import CycleRecord, DecisionRecord, DecisionResult
from ports.records import Trade


def decision_of(proposal: Proposal) -> DecisionRecord:
    acts = proposal.terms or proposal.closes
    result: DecisionResult = "unconfirmed" if acts else "noted"
    decision = DecisionRecord(proposal.symbol, proposal.action, result, reasoning=proposal.reasoning)
    if terms := proposal.terms:
        decision.leverage, decision.size_usd = terms.leverage, float(terms.size_usd)
        decision.stop_loss, decision.take_profit = float(terms.stop_loss), float(terms.take_profit)
        decision.confidence = float(terms.confidence)
    if proposal.rejection:
        reject(decision, proposal.rejection)
    return decision


def reject(decision: DecisionRecord, rejection: Rejection) -> None:
    decision.result, decision.why, decision.detail = "rejected", rejection.why, rejection.detail


def confirm(
    decision: DecisionRecord, cycle: CycleRecord, positions: Sequence[HeldPosition], trades: Sequence[Trade]
) -> bool:
    """Mark an entry as filled or a position as closed, if the account shows it."""
    verb, _, side = decision.action.partition("_")
    held = [each for each in positions if (each.symbol, each.side) == (decision.symbol, side) and not each.foreign]
    ended = [each for each in trades if (each.symbol, each.side) == (decision.symbol, side)]
    if verb == "close":
        if held:
            return False
        decision.result = "closed"
        parts = [each.net_pnl for each in ended if each.exit_time >= cycle.time]
        outcome = f"net {sum(parts):+.2f} USD" if parts else ""
    else:
        traces: list[HeldPosition | Trade] = [*held, *ended]
        entry = next((each for each in traces if opened_in(each.tag, cycle.time)), None)
        if entry is None:
            return False
        decision.result, outcome = "filled", f"entered at {figure(entry.entry_price, 8)}"
    decision.detail = "; ".join(filter(None, (decision.detail, outcome)))
    return True
