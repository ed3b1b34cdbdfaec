"""The decision log of a bot that a language model steers: one record a cycle."""

from typing import Literal

from msgspec import Struct, field

CycleState = Literal["asking", "executing", "done", "failed", "skipped", "interrupted"]
DecisionResult = Literal["rejected", "noted", "sent", "filled", "closed", "failed", "unconfirmed"]


class DecisionRecord(Struct):
    """One entry of a reply and what became of it. Its strings may be the model's own: show them as text."""

    symbol: str
    action: str
    result: DecisionResult
    why: str = ""  # the rule that rejected it, such as "reward_risk"
    detail: str = ""  # the rejection, the adjustments or the execution, in words
    reasoning: str = ""
    leverage: int | None = None
    size_usd: float | None = None
    stop_loss: float | None = None
    take_profit: float | None = None
    confidence: float | None = None
    price: float | None = None  # against which an entry was judged
    command_id: str = ""


class CycleRecord(Struct):
    """One question to the model. It is written again as the cycle advances; the last writing stands."""

    number: int  # counts from 1, and is the record's key
    time: int  # the close of the bar that started it
    state: CycleState
    model: str
    error: str = ""  # why it failed or was skipped
    candidates: dict[str, list[str]] = field(default_factory=dict)  # each symbol with its sources
    notes: list[str] = field(default_factory=list)  # feeds that failed, coins that were left out
    system_prompt: str = ""
    user_prompt: str = ""
    reply: str = ""
    finish_reason: str = ""
    thinking: str = ""  # what the provider returned beside the reply
    reasoning: str = ""
    decisions: list[DecisionRecord] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    day_tokens: int = 0  # of all the UTC day's cycles so far, this one included
    seconds: float = 0.0  # spent waiting for the model
