"""What the LLM strategy takes from the rest of a bot's config and from its secrets."""

from livebot.config import Config
from livebot.config.llm import LlmConfig
from livebot.config.secrets import read_secret, require_secret
from livebot.errors import UserError
from ports.chat.dialects import ChatSettings


def llm_config(config: Config) -> LlmConfig:
    """`strategy.llm`, with the bot's own `leverage` as a further cap on the model's."""
    llm = config.strategy.llm
    if llm is None:
        raise UserError(f"{config.file}: strategy.llm: not given. This command is for a bot that a model steers.")
    if config.leverage is None:
        return llm
    tiers = {
        name: tier.model_copy(update={"max_leverage": min(tier.max_leverage, config.leverage)})
        for name, tier in (("btc_eth", llm.limits.btc_eth), ("altcoins", llm.limits.altcoins))
    }
    return llm.model_copy(update={"limits": llm.limits.model_copy(update=tiers)})


def chat_settings(llm: LlmConfig) -> ChatSettings:
    return ChatSettings(**{name: getattr(llm, name) for name in ChatSettings.__struct_fields__})


def chat_key(llm: LlmConfig) -> str | None:
    """A server of the user's own may need none."""
    name = "LIVEBOT_LLM_KEY"
    key = read_secret(name) if llm.base_url else require_secret(name, f'The provider "{llm.provider}"')
    if key and not (key.isascii() and key.isprintable()):
        raise UserError(f"{name} holds a character that no key has. Set it to the key alone.")
    return key


def feed_key() -> str | None:
    return read_secret("LIVEBOT_FEED_KEY")
