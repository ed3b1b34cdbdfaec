"""What `download` fetches for a universe: the ranking's bars of every market, then all else of the candidates."""

from collections.abc import Iterable, Iterator, Sequence

from livebot.config.model import Config
from livebot.config.universe import UniverseConfig
from livebot.data.download import SeriesRequest
from livebot.data.folder import CANDLES
from livebot.data.universe import OPEN_INTEREST_TIMEFRAME
from livebot.errors import UserError
from ports.durations import DAY_MS
from ports.exchange import Needs, unavailable_series
from ports.market import TIMEFRAME_MS


class UniverseDownload:
    """`traded` is what the strategy needs of any one symbol."""

    def __init__(self, config: Config, universe: UniverseConfig, traded: Sequence[SeriesRequest]) -> None:
        self._universe, self._timeframe = universe, universe.measured_on(config.timeframe)
        needs = Needs(series={OPEN_INTEREST_TIMEFRAME: ("oi",)})
        if universe.needs_open_interest and (reasons := unavailable_series(config.exchange.id, needs)):
            raise UserError(f"{config.file}: universe: a backtest needs the history of open interest. {reasons[0]}")
        # Every market's file starts together. Else the early days would hold only those that did well later.
        leads = [each.lead for each in traded if (each.kind, each.timeframe) == (CANDLES, self._timeframe)]
        leads += [self._age_lead] if self._timeframe == "1d" else []
        self._lead = max([universe.lookback_ms + TIMEFRAME_MS[self._timeframe], *leads])

    @property
    def _age_lead(self) -> int:
        return (self._universe.min_age_days + 1) * DAY_MS

    def of_markets(self, markets: Iterable[str]) -> list[SeriesRequest]:
        return [SeriesRequest(symbol, CANDLES, self._timeframe, self._lead) for symbol in markets]

    def of_candidates(self, candidates: Iterable[str]) -> Iterator[SeriesRequest]:
        for symbol in candidates:
            if self._universe.min_age_days and self._timeframe != "1d":
                yield SeriesRequest(symbol, CANDLES, "1d", self._lead + self._age_lead)
            if self._universe.needs_open_interest:
                yield SeriesRequest(symbol, "oi", OPEN_INTEREST_TIMEFRAME, self._lead)
            if self._universe.rank_by == "funding":
                yield SeriesRequest(symbol, "funding", self._timeframe, self._lead)
