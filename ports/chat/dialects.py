"""The two wire formats: what a question looks like, and how its answer is read."""

from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Struct, field

from ports.chat.providers import PROVIDERS

_FINISH_REASONS = {"end_turn": "stop", "eos": "stop", "max_tokens": "length"}
_MOST_TOKENS = 2_000_000  # no model's context holds more


class ChatSettings(Struct, frozen=True):
    provider: str
    model: str
    base_url: str | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    extra_body: dict[str, Any] = field(default_factory=dict)
    timeout_seconds: float = 300
    attempts: int = 3


class Answer(Struct, frozen=True):
    text: str
    finish_reason: str  # "stop" only if the model ended by itself
    thinking: str = ""  # for the log: never a source of decisions
    input_tokens: int | None = None
    output_tokens: int | None = None


class Question(Struct, frozen=True):
    url: str
    headers: dict[str, str]
    body: dict[str, Any]


def write_question(
    settings: ChatSettings, key: str | None, system: str, user: str, refused: Collection[str] = ()
) -> Question:
    """`refused` names those of the provider's optional fields that this model does not take."""
    provider = PROVIDERS[settings.provider]
    base, mark, query = (settings.base_url or provider.base_url or "").partition("?")
    limit = settings.max_output_tokens or provider.output_tokens
    body: dict[str, Any] = {"model": settings.model, provider.limit_field: limit}
    if settings.temperature is not None:  # several models refuse any but their own
        body["temperature"] = settings.temperature
    body |= {name: value for name, value in provider.optional_fields.items() if name not in refused}
    if provider.dialect == "messages":
        path, headers = "/messages", {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
        body |= {"system": system, "messages": [{"role": "user", "content": user}]}
    else:
        path, headers = "/chat/completions", {"Authorization": f"Bearer {key}"} if key else {}
        body["messages"] = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    body = {name: value for name, value in (body | settings.extra_body).items() if value is not None}
    return Question(base.rstrip("/").removesuffix(path) + path + mark + query, headers, body)


def read_answer(settings: ChatSettings, body: bytes) -> Answer:
    """Raises `msgspec.DecodeError` for a body of another shape."""
    if PROVIDERS[settings.provider].dialect == "messages":
        return msgspec.json.decode(body, type=_BlockReply).answer()
    return msgspec.json.decode(body, type=_Completion).answer()


class _Part(Struct):
    type: str = "text"
    text: str | None = None
    thinking: "str | list[_Part | str] | None" = None
    refusal: str | None = None


_Content = str | list[_Part | str] | None


def _parts(content: _Content) -> list[_Part]:
    parts = [content] if isinstance(content, str) else content or []
    return [_Part(text=part) if isinstance(part, str) else part for part in parts]


def _text(content: _Content) -> str:
    return "".join(part.text or "" for part in _parts(content) if part.type in ("text", "output_text"))


def _thinking(content: _Content) -> str:
    thoughts = (part for part in _parts(content) if part.type in ("thinking", "reasoning"))
    return "\n".join(_text(part.thinking or part.text) for part in thoughts)


def _finish_reason(stated: str | None) -> str:
    reason = (stated or "none").lower()[:40]
    return _FINISH_REASONS.get(reason, reason)


def _tokens(usage: Any, *names: str) -> int:
    """The sum of these counts. One that makes no sense is left out: it must not cost the reply, nor move the cap."""
    counts = (usage.get(name) for name in names) if isinstance(usage, dict) else ()
    return sum(int(count) for count in counts if isinstance(count, int | float) and 0 < count <= _MOST_TOKENS)


class _Message(Struct):
    content: _Content = None
    reasoning_content: _Content = None
    reasoning: Any = None  # some servers' name for it
    refusal: str | None = None


class _Choice(Struct):
    message: _Message = field(default_factory=_Message)
    finish_reason: str | None = None
    error: Any = None


class _Completion(Struct):
    choices: list[_Choice]
    usage: Any = None
    error: Any = None

    def answer(self) -> Answer:
        choice = self.choices[0] if self.choices else _Choice()
        if self.error or choice.error:  # a gateway has sent its 200 before the model fails
            raise msgspec.ValidationError("it holds an error")
        message, read = choice.message, _tokens(self.usage, "prompt_tokens")
        refusal = message.refusal or "".join(part.refusal or "" for part in _parts(message.content))
        reasoning = message.reasoning if isinstance(message.reasoning, str) else ""
        # Some providers count thinking in the total alone.
        beyond_prompt = _tokens(self.usage, "total_tokens") - read if read else 0
        return Answer(
            refusal or _text(message.content),
            "refusal" if refusal else _finish_reason(choice.finish_reason),
            _text(message.reasoning_content) or reasoning or _thinking(message.content),
            read or None,
            max(_tokens(self.usage, "completion_tokens"), beyond_prompt) or None,
        )


class _BlockReply(Struct):
    content: _Content
    stop_reason: str | None = None
    usage: Any = None

    def answer(self) -> Answer:
        return Answer(
            _text(self.content),
            _finish_reason(self.stop_reason),
            _thinking(self.content),
            _tokens(self.usage, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens") or None,
            _tokens(self.usage, "output_tokens") or None,
        )
