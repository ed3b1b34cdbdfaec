"""The settings of the LLM strategy."""

from livebot.config.section import Section


class LlmConfig(Section):
    provider: str
    model: str

    @property
    def needs_symbols(self) -> bool:
        return True
