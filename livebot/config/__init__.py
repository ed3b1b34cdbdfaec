"""One bot's config. The exports are lazy, so that a control command can find the state folder without the models."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from livebot.config.loading import load_config
    from livebot.config.model import Config

__all__ = ["Config", "load_config"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(name)
    from livebot.config import loading

    return getattr(loading, name)
