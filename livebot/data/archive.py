"""A Parquet file that `download` owns. It only grows, and is replaced whole or not at all."""

import io
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from livebot.data.dataset import Times
from livebot.data.timerange import TimeRange
from livebot.errors import UserError
from ports.snapshots import write_atomically

_FORMAT = "1"
_SAVE_SECONDS = 10.0


class Archive:
    def __init__(self, path: Path, venue: str, columns: Sequence[str], kind: type[pl.DataType] = pl.Float64) -> None:
        self.path = path
        self._stamp = {"livebot.format": _FORMAT, "livebot.venue": venue}
        self._schema = pl.Schema({"time": pl.Int64} | dict.fromkeys(columns, kind))
        self.rows = self._read() if path.exists() else self._schema.to_frame()
        self._unsaved: list[pl.DataFrame] = []
        self._saved_at = time.monotonic()

    @property
    def times(self) -> Times:
        """Of the rows that are saved."""
        return self.rows["time"].to_numpy()

    def missing(self, wanted: TimeRange, step: int) -> list[TimeRange]:
        """The stretches that lack rows: before the first, after the last, and wherever two are over `step` apart."""
        inside = self.times[(self.times >= wanted.start) & (self.times < wanted.end)]
        edges = np.concatenate(([wanted.start - 1], inside, [wanted.end]))
        holes = {*np.flatnonzero(np.diff(edges) > step).tolist(), len(inside)}
        return [TimeRange(int(edges[hole]) + 1, int(edges[hole + 1])) for hole in sorted(holes)]

    def add(self, rows: Sequence[tuple[float | str, ...]]) -> None:
        """It saves now and then, so that even a killed download loses little."""
        self._unsaved.append(pl.DataFrame(rows, self._schema, orient="row"))
        if time.monotonic() > self._saved_at + _SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        if not self._unsaved:
            return
        rows = pl.concat([self.rows, *self._unsaved]).unique("time", keep="first").sort("time")
        content = io.BytesIO()
        rows.write_parquet(content, metadata=self._stamp, row_group_size=1 << 15)
        write_atomically(self.path, content.getvalue())
        self.rows, self._unsaved, self._saved_at = rows, [], time.monotonic()

    def _read(self) -> pl.DataFrame:
        advice = "Move it away, or choose another folder with --data."
        try:
            content = self.path.read_bytes()
            stamp, rows = pl.read_parquet_metadata(content), pl.read_parquet(content)
        except (OSError, pl.exceptions.PolarsError):
            raise UserError(f"{self.path} cannot be read as Parquet. {advice}") from None
        if stamp.get("livebot.format") != _FORMAT or rows.schema != self._schema:
            raise UserError(f"{self.path} was not written by this `livebot download`. {advice}")
        if (venue := stamp.get("livebot.venue")) != self._stamp["livebot.venue"]:
            raise UserError(f"{self.path} holds data of {venue}, not {self._stamp['livebot.venue']}. {advice}")
        return rows
