"""The `strategy.llm` object: which model decides, what it is shown, and the limits that it cannot pass."""

from typing import Annotated, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from ports.chat.providers import PROVIDERS
from ports.market import TIMEFRAME_MS, canonical_timeframe

Source = Literal["static", "coin_pool", "oi_top", "oi_growth", "volume"]
TradingMode = Literal["conservative", "aggressive", "scalping"]

_USUAL_TIMEFRAMES = ("5m", "15m", "1h", "4h")


def _keyless_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an http:// or https:// URL")
    if "@" in parts.netloc or {"auth", "key", "api_key"} & parse_qs(parts.query).keys():
        raise ValueError("holds a key. Take it out, and set LIVEBOT_LLM_KEY or LIVEBOT_FEED_KEY instead")
    return url


Url = Annotated[str, AfterValidator(_keyless_url)]
Timeframe = Annotated[str, AfterValidator(canonical_timeframe)]
Period = Annotated[int, Field(ge=2, le=200)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class CoinsConfig(_Section):
    sources: Annotated[tuple[Source, ...], Field(min_length=1)] = ("static",)
    per_source: Annotated[int, Field(ge=1, le=50)] = 10
    exclude: tuple[str, ...] = ()
    min_open_interest_usd: Annotated[float, Field(ge=0)] = 15_000_000
    coin_pool_url: Url | None = None
    oi_top_url: Url | None = None

    @model_validator(mode="after")
    def _feeds_have_urls(self) -> Self:
        for source, url in (("coin_pool", self.coin_pool_url), ("oi_top", self.oi_top_url)):
            if source in self.sources and url is None:
                raise ValueError(f'the source "{source}" needs {source}_url')
        return self


class ContextConfig(_Section):
    timeframes: Annotated[tuple[Timeframe, ...], Field(min_length=1)] | None = None
    bars: Annotated[int, Field(ge=1, le=200)] = 30
    ema: tuple[Period, ...] = (20, 50)
    macd: bool = True
    rsi: tuple[Period, ...] = (7, 14)
    atr: tuple[Period, ...] = (14,)
    volume: bool = True
    open_interest: bool = True
    funding: bool = True
    oi_ranking: bool = False
    quant_url: Url | None = None

    @field_validator("quant_url")
    @classmethod
    def _names_the_coin(cls, url: str | None) -> str | None:
        if url is not None and "{coin}" not in urlsplit(url).path + urlsplit(url).query:
            raise ValueError("must hold {coin}, as in https://feed.example/api/coin/{coin}?include=netflow,oi,price")
        return url

    def shown_timeframes(self, own: str) -> list[str]:
        """Shortest first. Unless they are given: the bot's own, and the usual ones above it."""
        longer = (name for name in _USUAL_TIMEFRAMES if TIMEFRAME_MS[name] > TIMEFRAME_MS[own])
        return sorted(set(self.timeframes or (own, *longer)), key=TIMEFRAME_MS.__getitem__)


class TierLimits(_Section):
    max_leverage: Annotated[int, Field(ge=1, le=125)] = 5
    max_position_ratio: Positive = 1
    maintenance_margin_pct: Annotated[float, Field(ge=0, lt=100)] = 2.5


class MajorLimits(TierLimits):
    max_position_ratio: Positive = 5
    maintenance_margin_pct: Annotated[float, Field(ge=0, lt=100)] = 0.5


class LimitsConfig(_Section):
    max_positions: Count = 3
    btc_eth: MajorLimits = MajorLimits()
    altcoins: TierLimits = TierLimits()
    max_margin_pct: Annotated[float, Field(gt=0, le=100)] = 90
    min_position_usd: Annotated[float, Field(ge=0)] = 12
    min_reward_risk: Annotated[float, Field(ge=0)] = 3
    min_confidence: Annotated[float, Field(ge=0, le=100)] = 75
    max_entries_per_cycle: Count | None = None
    max_entries_per_hour: Count | None = None
    min_hold_minutes: Positive | None = None
    reentry_minutes: Positive | None = None

    def tier(self, base: str) -> TierLimits:
        return self.btc_eth if base in ("BTC", "ETH") else self.altcoins


class PromptConfig(_Section):
    """An empty section keeps the built-in text."""

    role: str = ""
    frequency: str = ""
    entry_standards: str = ""
    decision_process: str = ""
    custom: str = ""


class LlmConfig(_Section):
    provider: str
    model: Annotated[str, Field(min_length=1)]
    base_url: Url | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_output_tokens: Count = 8192
    extra_body: dict[str, JsonValue] = {}
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 120
    attempts: Annotated[int, Field(ge=1, le=10)] = 3
    daily_token_cap: Count | None = None
    every_bars: Count = 1
    trading_mode: TradingMode = "conservative"
    coins: CoinsConfig = CoinsConfig()
    context: ContextConfig = ContextConfig()
    limits: LimitsConfig = LimitsConfig()
    prompt: PromptConfig = PromptConfig()

    @property
    def needs_symbols(self) -> bool:
        return set(self.coins.sources) == {"static"}

    @field_validator("provider")
    @classmethod
    def _known_provider(cls, name: str) -> str:
        if name not in PROVIDERS:
            raise ValueError(f"{name!r} is not a provider. Use one of {', '.join(PROVIDERS)}")
        return name

    @field_validator("extra_body")
    @classmethod
    def _leaves_the_question_alone(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := sorted(body.keys() & {"model", "messages", "system", "stream"}):
            raise ValueError(f"may not set {', '.join(taken)}, which livebot sets itself")
        return body

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if not (self.base_url or PROVIDERS[self.provider].base_url):
            raise ValueError(f'the provider "{self.provider}" needs base_url, such as http://127.0.0.1:8080/v1')
        return self
