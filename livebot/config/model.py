"""Every key of a bot's config."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, field_validator, model_validator

from livebot.book.book import Direction
from livebot.book.symbols import canonical_symbol, spelling_of
from livebot.config.alerts import AlertsConfig
from livebot.config.backtest import BacktestConfig
from livebot.config.dashboard import DashboardConfig
from livebot.config.exchange import ExchangeConfig
from livebot.config.file import default_state_dir
from livebot.config.llm import LlmConfig
from livebot.config.section import FilePath, Percent, Positive, Section, Timeframe, Word
from livebot.config.sweep import SweepConfig
from livebot.config.universe import UniverseConfig
from livebot.risk.limits import RiskLimits
from ports.exchange import why_not_live
from ports.execution import MarginMode
from ports.market import TIMEFRAME_MS


class StrategyConfig(Section):
    path: FilePath | None = Field(None, description="A Python file that holds the strategy.")
    builtin: Word | None = Field(None, description="The name of a bundled strategy.")
    llm: LlmConfig | None = Field(None, description="Let a language model decide.")
    params: dict[str, Any] = Field({}, description="The strategy's parameters.")
    symbol_params: dict[Annotated[str, AfterValidator(canonical_symbol)], dict[str, Any]] = Field(
        {}, description="By symbol, values that replace those of `params`."
    )
    test_parameters: dict[str, Any] = Field({}, description="Replace `params` in `livebot check` only.")
    trusted: bool = Field(False, description="Run the strategy unconfined where the system cannot confine it.")
    call_timeout: Positive = Field(5.0, description="Seconds that one strategy call may take.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if [self.path, self.builtin, self.llm].count(None) != 2:
            raise ValueError('give exactly one of "path", "builtin" and "llm"')
        if self.llm and self.symbol_params:
            raise ValueError("symbol_params: a model takes no parameters. Remove it")
        return self

    @field_validator("symbol_params", mode="before")
    @classmethod
    def _one_entry_a_symbol(cls, given: object) -> object:
        for symbol, times in Counter(map(spelling_of, given if isinstance(given, dict) else ())).items():
            if times > 1:
                raise ValueError(f"{symbol} is there in two spellings. Keep one")
        return given


class RiskConfig(Section):
    max_position_usd: Positive | None = Field(None, description="Per runner, with its open entries. Required live.")
    max_total_usd: Positive | None = Field(None, description="Over all runners, with their open entries.")
    max_open_symbols: int | None = Field(None, ge=1, description="Symbols with a position or an open entry.")
    max_daily_loss_pct: Percent | None = Field(None, description="The UTC day's loss that halts entries.")
    resume_next_day: bool = Field(False, description="Lift the daily loss limit's halt at midnight UTC.")
    emergency_stop_pct: Percent | None = Field(None, description="No stop is further than this from its entry.")
    allow_bare_entries: bool = Field(False, description="Let an entry rest although its stop cannot rest first.")
    max_entry_distance_pct: Positive = Field(
        RiskLimits().max_entry_distance_pct, description="Entries further from the market price are refused."
    )

    @property
    def limits(self) -> RiskLimits:
        return RiskLimits(**dict(self))


class JournalConfig(Section):
    keep_bars: int = Field(
        20_000, ge=2_000, le=10**8, description="How far back bars and events are kept. Trades are kept for good."
    )


class Config(Section):
    """One livebot bot."""

    json_schema: str | None = Field(None, alias="$schema", description="For editors; livebot ignores it.")
    name: str = Field(description="Names the bot in alerts, state and order ids.")
    mode: Literal["paper", "live"] = Field("paper", description="Only `live` sends orders to the exchange.")
    exchange: ExchangeConfig
    symbols: list[Annotated[str, AfterValidator(canonical_symbol)]] = Field(
        [], description="ccxt symbols such as BTC/USDT:USDT, or the venue's ids such as BTCUSDT."
    )
    universe: UniverseConfig | None = Field(None, description="Lets the bot choose symbols beside those of `symbols`.")
    directions: list[Direction] = Field(["net"], min_length=1, description="One runner for each, on every symbol.")
    timeframe: Timeframe = Field(description="The length of a bar, from 1m to 1w.")
    strategy: StrategyConfig
    risk: RiskConfig = Field(default_factory=RiskConfig)
    leverage: int | None = Field(None, ge=1, le=200, description="Absent leaves the account as it is.")
    margin_mode: MarginMode | None = Field(None, description="Absent leaves the account as it is.")
    resting_rungs: int | None = Field(None, ge=1, description="The most rungs of a ladder that rest, nearest first.")
    state_dir: FilePath = Field(description="Snapshots, the journal and the control socket. Default: state/NAME.")
    journal: JournalConfig = Field(default_factory=JournalConfig)
    backtest: BacktestConfig = Field(default_factory=BacktestConfig)
    sweep: SweepConfig = Field(default_factory=SweepConfig)
    alerts: AlertsConfig = Field(default_factory=AlertsConfig)
    dashboard: DashboardConfig | None = None

    _file: Path = PrivateAttr(Path("config.json"))

    @property
    def file(self) -> Path:
        """The config's path as the user gave it, for messages."""
        return self._file

    @model_validator(mode="before")
    @classmethod
    def _state_dir_by_name(cls, document: dict[str, Any]) -> dict[str, Any]:
        return {"state_dir": default_state_dir(document.get("name"))} | document

    @field_validator("name")
    @classmethod
    def _fits_a_path(cls, name: str) -> str:
        if not (len(name) <= 64 and name[:1].isalnum() and all(c.isalnum() or c in "-_. " for c in name)):
            raise ValueError("use up to 64 letters, digits, spaces and any of - _ . and begin with a letter or digit")
        return name

    @field_validator("symbols", "directions")
    @classmethod
    def _no_repeats(cls, items: list[str]) -> list[str]:
        for item, times in Counter(items).items():
            if times > 1:
                raise ValueError(f"{item} is listed more than once. Keep one.")
        return items

    @field_validator("directions")
    @classmethod
    def _net_stands_alone(cls, directions: list[Direction]) -> list[Direction]:
        if "net" in directions and len(directions) > 1:
            raise ValueError('"net" already trades both sides. Use ["net"] alone, or ["long", "short"].')
        return directions

    @model_validator(mode="after")
    def _live_venue_is_supported(self) -> Self:
        if self.mode == "live" and (reason := why_not_live(self.exchange.id)):
            raise ValueError(f"exchange.id: {reason}")
        return self

    @model_validator(mode="after")
    def _live_is_capped(self) -> Self:
        if self.mode == "live" and self.risk.max_position_usd is None:
            raise ValueError('risk.max_position_usd: required in live mode. Add "risk": {"max_position_usd": 1000}.')
        return self

    @model_validator(mode="after")
    def _symbol_params_are_used(self) -> Self:
        if not self.universe and (strays := self.strategy.symbol_params.keys() - {*self.symbols}):
            raise ValueError(f"strategy.symbol_params: {min(strays)} is not among the symbols. Add it, or remove it.")
        return self

    @model_validator(mode="after")
    def _universe_fits(self) -> Self:
        if self.universe and self.strategy.llm:
            raise ValueError('universe: a model takes its coins from strategy.llm.coins, as in "sources": ["volume"].')
        if self.universe and TIMEFRAME_MS[self.universe.refresh_for(self.timeframe)] % TIMEFRAME_MS[self.timeframe]:
            raise ValueError(
                f"universe.refresh: {self.universe.refresh} is not a whole number of {self.timeframe} bars."
            )
        return self

    @model_validator(mode="after")
    def _has_symbols(self) -> Self:
        if not (self.symbols or self.universe) and (self.strategy.llm is None or self.strategy.llm.needs_symbols):
            raise ValueError('symbols: none are given. Add "symbols": ["BTC/USDT:USDT"].')
        return self
