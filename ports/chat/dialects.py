"""The two wire formats: what a question looks like, and how its answer is read."""

from typing import Any

import msgspec
from msgspec import Struct, field

from ports.chat.providers import PROVIDERS


class ChatSettings(Struct, frozen=True):
    provider: str
    model: str
    base_url: str | None = None
    temperature: float | None = None
    max_output_tokens: int = 8192
    extra_body: dict[str, Any] = field(default_factory=dict)
    timeout_seconds: float = 120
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


def write_question(settings: ChatSettings, key: str | None, system: str, user: str) -> Question:
    provider = PROVIDERS[settings.provider]
    base, mark, query = (settings.base_url or provider.base_url or "").partition("?")
    body: dict[str, Any] = {"model": settings.model, provider.limit_field: settings.max_output_tokens}
    if settings.temperature is not None:  # several models refuse any but their own
        body["temperature"] = settings.temperature
    if settings.provider == "qwen":  # its thinking models answer 400 unless they may stream
        body["enable_thinking"] = False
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


class _Message(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Message = field(default_factory=_Message)
    finish_reason: str | None = None


class _CompletionUsage(Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0


class _Completion(Struct):
    choices: list[_Choice]
    usage: _CompletionUsage | None = None

    def answer(self) -> Answer:
        choice = self.choices[0] if self.choices else _Choice()
        message, usage = choice.message, self.usage
        return Answer(
            message.refusal or message.content or "",
            "refusal" if message.refusal else choice.finish_reason or "none",
            message.reasoning_content or "",
            usage.prompt_tokens if usage else None,
            # Some providers count thinking in the total alone.
            max(usage.completion_tokens, usage.total_tokens - usage.prompt_tokens) if usage else None,
        )


class _Block(Struct):
    type: str
    text: str = ""
    thinking: str = ""


class _BlockUsage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None

    @property
    def all_input(self) -> int:
        return self.input_tokens + (self.cache_creation_input_tokens or 0) + (self.cache_read_input_tokens or 0)


class _BlockReply(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _BlockUsage | None = None

    def answer(self) -> Answer:
        reason = self.stop_reason or "none"
        return Answer(
            "".join(block.text for block in self.content if block.type == "text"),
            {"end_turn": "stop", "max_tokens": "length"}.get(reason, reason),
            "\n".join(block.thinking for block in self.content if block.type == "thinking"),
            self.usage.all_input if self.usage else None,
            self.usage.output_tokens if self.usage else None,
        )
