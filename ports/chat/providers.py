"""How the providers differ."""

from typing import Literal

from msgspec import Struct


class Provider(Struct, frozen=True):
    base_url: str | None
    dialect: Literal["chat_completions", "messages"] = "chat_completions"
    limit_field: str = "max_tokens"


PROVIDERS = {
    "claude": Provider("https://api.anthropic.com/v1", dialect="messages"),
    "deepseek": Provider("https://api.deepseek.com"),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai"),
    "grok": Provider("https://api.x.ai/v1"),
    "kimi": Provider("https://api.moonshot.ai/v1"),
    "openai": Provider("https://api.openai.com/v1", limit_field="max_completion_tokens"),
    "qwen": Provider("https://dashscope.aliyuncs.com/compatible-mode/v1"),
    "custom": Provider(None),
}
