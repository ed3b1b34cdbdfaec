"""The `strategy.llm` object: which model decides, what it is shown, and the limits that it cannot pass."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from livebot.config.section import Positive, Section, Timeframe, Url, Word
from ports.chat.providers import PROVIDERS
from ports.market import TIMEFRAME_MS

Source = Literal["static", "coin_pool", "oi_top", "oi_growth", "volume"]
TradingMode = Literal["conservative", "aggressive", "scalping"]

_USUAL_TIMEFRAMES = ("5m", "15m", "1h", "4h")


def _keyless(url: str) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc or {"auth", "key", "api_key"} & parse_qs(parts.query).keys():
        raise ValueError("holds a key. Take it out, and set LIVEBOT_LLM_KEY or LIVEBOT_FEED_KEY instead")
    return url


KeylessUrl = Annotated[Url, AfterValidator(_keyless)]
Period = Annotated[int, Field(ge=2, le=200)]


class CoinsConfig(Section):
    sources: list[Source] = Field(["static"], min_length=1, description="Where the candidates come from.")
    per_source: int = Field(10, ge=1, le=50, description="How many coins each ranking gives.")
    exclude: list[str] = Field([], description="Coins that are never offered.")
    min_open_interest_usd: float = Field(15_000_000, ge=0, description="Thinner markets are not offered.")
    coin_pool_url: KeylessUrl | None = Field(None, description="The feed of the source `coin_pool`.")
    oi_top_url: KeylessUrl | None = Field(None, description="The feed of the source `oi_top`.")

    @model_validator(mode="after")
    def _feeds_have_urls(self) -> Self:
        for source, url in (("coin_pool", self.coin_pool_url), ("oi_top", self.oi_top_url)):
            if source in self.sources and url is None:
                raise ValueError(f'the source "{source}" needs {source}_url')
        return self


class ContextConfig(Section):
    timeframes: list[Timeframe] | None = Field(None, min_length=1, description="The timeframes that are shown.")
    bars: int = Field(30, ge=1, le=200, description="Closed bars shown of each timeframe.")
    ema: list[Period] = Field([20, 50], description="EMA periods.")
    macd: bool = Field(True, description="Show MACD (12, 26, 9).")
    rsi: list[Period] = Field([7, 14], description="RSI periods.")
    atr: list[Period] = Field([14], description="ATR periods.")
    volume: bool = Field(True, description="Show volume.")
    open_interest: bool = Field(True, description="Show open interest.")
    funding: bool = Field(True, description="Show the funding rate.")
    oi_ranking: bool = Field(False, description="Show the market's ranking by open-interest growth.")
    quant_url: KeylessUrl | None = Field(None, description="A per-coin feed of flows, with {coin} for the coin.")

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


class TierLimits(Section):
    max_leverage: int = Field(5, ge=1, le=200, description="Higher leverage is lowered to this.")
    max_position_ratio: Positive = Field(1, description="A position's largest value, as a multiple of equity.")
    maintenance_margin_pct: float = Field(2.5, ge=0, lt=100, description="Assumed when liquidation is estimated.")


class MajorLimits(TierLimits):
    max_position_ratio: Positive = Field(5, description="A position's largest value, as a multiple of equity.")
    maintenance_margin_pct: float = Field(0.5, ge=0, lt=100, description="Assumed when liquidation is estimated.")


class LimitsConfig(Section):
    max_positions: int = Field(3, ge=1, description="Symbols that may be held at once.")
    btc_eth: MajorLimits = Field(default_factory=MajorLimits)
    altcoins: TierLimits = Field(default_factory=TierLimits)
    max_margin_pct: float = Field(90, gt=0, le=100, description="The share of equity that margin may take.")
    min_position_usd: float = Field(12, ge=0, description="Smaller entries are rejected.")
    min_reward_risk: float = Field(3, ge=0, description="Distance to the target over distance to the stop.")
    min_confidence: float = Field(75, ge=0, le=100, description="The least confidence that an entry may state.")
    max_entries_per_cycle: int | None = Field(None, ge=1, description="A limit on churn.")
    max_entries_per_hour: int | None = Field(None, ge=1, description="A limit on churn.")
    min_hold_minutes: Positive | None = Field(None, description="The model may not close a younger position.")
    reentry_minutes: Positive | None = Field(None, description="The pause before a closed symbol is entered again.")

    def tier(self, base: str) -> TierLimits:
        return self.btc_eth if base in ("BTC", "ETH") else self.altcoins


class PromptConfig(Section):
    role: str = Field("", description="Replaces the section on who the model is.")
    frequency: str = Field("", description="Replaces the section on how often to trade.")
    entry_standards: str = Field("", description="Replaces the section on what makes an entry.")
    decision_process: str = Field("", description="Replaces the section on how to decide.")
    custom: str = Field("", description="A last section of your own.")


class LlmConfig(Section):
    provider: Word = Field(description="Whose API to call.", json_schema_extra={"enum": [*PROVIDERS]})
    model: str = Field(min_length=1, description="The provider's name for the model.")
    base_url: KeylessUrl | None = Field(None, description="Replaces the provider's address. `custom` needs it.")
    temperature: float | None = Field(None, ge=0, le=2, description="Not sent unless it is given.")
    max_output_tokens: int | None = Field(
        None, ge=1, description="The reply's limit, with its thinking. The default suits the provider."
    )
    extra_body: dict[str, Any] = Field({}, description="Further fields of the request. null removes one.")
    timeout_seconds: float = Field(300, gt=0, le=3600, description="The deadline of all attempts together.")
    attempts: int = Field(3, ge=1, le=10, description="The most requests for one answer.")
    daily_token_cap: int | None = Field(None, ge=1, description="Cycles pause once the UTC day has used this many.")
    every_bars: int = Field(1, ge=1, description="Closed bars from one cycle to the next.")
    trading_mode: TradingMode = Field("conservative", description="The style that the prompt asks for.")
    coins: CoinsConfig = Field(default_factory=CoinsConfig)
    context: ContextConfig = Field(default_factory=ContextConfig)
    limits: LimitsConfig = Field(default_factory=LimitsConfig)
    prompt: PromptConfig = Field(default_factory=PromptConfig)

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
    def _leaves_the_question_alone(cls, body: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(body.keys() & {"model", "messages", "system", "stream"}):
            raise ValueError(f"may not set {', '.join(taken)}, which livebot sets itself")
        return body

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if not (self.base_url or PROVIDERS[self.provider].base_url):
            raise ValueError(f'the provider "{self.provider}" needs base_url, such as http://127.0.0.1:8080/v1')
        return self
