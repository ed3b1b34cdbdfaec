"""How the providers differ."""

from typing import Any, Literal

from msgspec import Struct, field


class Provider(Struct, frozen=True):
    base_url: str | None
    dialect: Literal["chat_completions", "messages"] = "chat_completions"
    limit_field: str = "max_tokens"
    output_tokens: int | None = None  # None leaves it to the provider, whose own limit has room for thinking
    optional_fields: dict[str, Any] = field(default_factory=dict)  # sent unless the model refuses them


PROVIDERS = {
    "claude": Provider("https://api.anthropic.com/v1", dialect="messages", output_tokens=32_000),
    "deepseek": Provider("https://api.deepseek.com"),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai"),
    "grok": Provider("https://api.x.ai/v1"),
    "kimi": Provider("https://api.moonshot.ai/v1", output_tokens=32_000),
    "openai": Provider("https://api.openai.com/v1", limit_field="max_completion_tokens"),
    # Some of its models think only in a streamed reply, and others cannot stop thinking.
    "qwen": Provider("https://dashscope.aliyuncs.com/compatible-mode/v1", optional_fields={"enable_thinking": False}),
    "custom": Provider(None, output_tokens=8192),
}
