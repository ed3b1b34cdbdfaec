"""Turns columns of cells into times and numbers, however they are spelled. What cannot be read becomes null."""

import re
from datetime import UTC, datetime

import polars as pl

from ports.durations import DAY_MS, HOUR_MS, MINUTE_MS

_EARLIEST, _LATEST = 946_684_800_000, 4_102_444_800_000  # 2000 and 2100: no two units overlap between them
_SPREADSHEET_EPOCH_DAYS = 25_569
_DECISIVE = 10  # read the wrong way round, days in a row lie months or years apart

_OFFSET = r"(?P<sign>[-+])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?"
_MOMENT = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>\d{8}|[a-z\d]+[-/., ]+[a-z\d]+[-/., ]+\d+)"
    r"(?:[T, ]+(?P<hours>[01]?\d|2[0-3])(?::?(?P<minutes>[0-5]\d)(?::?(?P<seconds>[0-5]\d(?:\.\d+)?))?)?"
    rf"[- ]?(?P<half>[ap]m)? ?(?P<utc>Z|UTC|GMT)? ?(?:{_OFFSET})?)?$"
)
_DAY_FORMATS = (
    *("%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d"),
)


class Ambiguous(Exception):
    """A column reads in two ways. `row` is the index of a cell that shows it."""

    def __init__(self, row: int, column: str, why: str) -> None:
        super().__init__(why)
        self.row, self.column = row, column


def from_epoch(number: pl.Expr) -> pl.Expr:
    """Milliseconds from seconds to nanoseconds, or a spreadsheet's days. One file may mix them."""
    days = ((number - _SPREADSHEET_EPOCH_DAYS) * 86_400).round() * 1000
    readings = (number, number * 1e3, number / 1e3, number / 1e6, days)
    plausible = (pl.when(time.is_between(_EARLIEST, _LATEST)).then(time) for time in readings)
    return pl.coalesce(plausible).round().cast(pl.Int64)


def epoch_times(numbers: pl.Series) -> pl.Series:
    """As `from_epoch`. Most files count in milliseconds, and then no other unit need be tried."""
    usual = numbers.ge(_EARLIEST).all() and numbers.le(_LATEST).all()
    time = pl.col(numbers.name)
    return numbers.round().cast(pl.Int64) if usual else numbers.to_frame().select(from_epoch(time)).to_series()


def zone_in_heading(heading: str) -> int | None:
    """The offset from UTC in a heading such as `Date (UTC+3)`."""
    zone = re.search(rf"(?i)(?:UTC|GMT) ?(?:{_OFFSET})?", heading)
    if not zone:
        return None
    offset = int(zone["zone_hours"] or 0) * HOUR_MS + int(zone["zone_minutes"] or 0) * MINUTE_MS
    return -offset if zone["sign"] == "-" else offset


def usual_layout(first: pl.Series) -> str | None:
    """The format of a time written as dataframes write it, which is many times quicker to read than the rest."""
    written = re.fullmatch(r"2\d{3}-\d\d-\d\d([ T])\d\d:\d\d:[\d.]+", next(iter(first), None) or "")
    return f"%Y-%m-%d{written[1]}%H:%M:%S%.f" if written else None


def spelled_times(cells: pl.Series, offset: int) -> tuple[pl.Series, bool]:
    """Times from text, and whether each states its zone. `offset` is for those that do not."""
    cells = cells.str.strip_chars()
    parts = cells.str.replace_all(r"\s+", " ").str.extract_groups(_MOMENT).struct.unnest()
    parts = parts.with_columns(_midnights(parts["day"], cells.name), cell=cells)

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hours = pl.when(half.is_null()).then(part("hours")).otherwise(part("hours") % 12 + 12 * (half == "pm"))
    stated = (part("zone_hours") * 60 + part("zone_minutes")) * MINUTE_MS
    zone = pl.when(pl.col("sign") == "-").then(-stated).otherwise(stated)
    zoned = pl.col("sign").is_not_null() | pl.col("utc").is_not_null()
    clock = hours * HOUR_MS + part("minutes") * MINUTE_MS + part("seconds") * 1000
    written = (pl.col("day") + clock - pl.when(zoned).then(zone).otherwise(offset)).round().cast(pl.Int64)
    digits = pl.col("cell").str.replace_all(r"[,.'\s](\d{3})", "$1").cast(pl.Float64, strict=False)
    epoch = pl.coalesce(from_epoch(pl.col("cell").cast(pl.Float64, strict=False)), from_epoch(digits))
    result = parts.select(time=pl.coalesce(epoch, written), zoned=zoned | epoch.is_not_null())
    return result["time"], result["zoned"].all()


def _midnights(days: pl.Series, column: str) -> pl.Series:
    """One format must read the whole column. The day is the number that passes 12, or that counts up by one."""
    spellings: list[str] = days.drop_nulls().unique(maintain_order=True).to_list()
    readings = [[_midnight(day, layout) for day in spellings] for layout in _DAY_FORMATS]
    fewest_misses = min(reading.count(None) for reading in readings)
    best, *others = sorted((reading for reading in readings if reading.count(None) == fewest_misses), key=_span)
    rivals = [reading for reading in others if _span(reading) <= _DECISIVE * _span(best)]
    for rival in rivals if not fewest_misses else ():
        for day, one, other in zip(spellings, best, rival, strict=True):
            if one != other:
                why = "could have the day or the month first, or the year. Write dates as 2026-01-31"
                raise Ambiguous(days.index_of(day) or 0, column, why)
    return days.replace_strict(spellings, best, default=None, return_dtype=pl.Int64)


def _span(midnights: list[int | None]) -> int:
    known = [time for time in midnights if time is not None]
    return max(known, default=0) - min(known, default=0)


def _midnight(day: str, layout: str) -> int | None:
    try:
        time = int(datetime.strptime(re.sub(r"[-/., ]+", " ", day), layout).replace(tzinfo=UTC).timestamp()) * 1000
    except ValueError:
        return None
    return time if _EARLIEST <= time <= _LATEST - DAY_MS else None


def spelled_numbers(cells: pl.DataFrame) -> pl.DataFrame:
    """Numbers with grouped digits, a decimal comma, or a currency or percent sign. The columns share one style."""
    cells = cells.select(pl.all().str.replace_all(r"[\s'\u2019$]", "").str.replace("\u2212", "-", literal=True))
    decimal, group = (",", ".") if _has_decimal_comma(cells) else (".", ",")

    def number(name: str) -> pl.Expr:
        text = pl.col(name).str.strip_suffix("%")
        grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+([{decimal}]\d*)?$")
        digits = pl.when(grouped | ~text.str.contains(group, literal=True)).then(text)
        plain = digits.str.replace_all(group, "", literal=True).str.replace(decimal, ".", literal=True)
        # Shifting the exponent gives the very float that the fraction would have been read as.
        return pl.when(pl.col(name).str.ends_with("%")).then(plain + "e-2").otherwise(plain).alias(name)

    return cells.select(number(name).cast(pl.Float64, strict=False) for name in cells.columns)


def _has_decimal_comma(cells: pl.DataFrame) -> bool:
    def proofs(mark: str, other: str) -> int:
        """How many cells make sense only if `mark` is the decimal mark."""
        proof = rf"[{mark}](\d{{1,2}}|\d{{4,}})([eE%].*)?$|(^-?0|\d{{4}}|[{other}]\d{{3}})[{mark}]|([{other}]\d+){{2}}"
        return int(cells.select(pl.sum_horizontal(pl.all().str.contains(proof).sum())).item())

    commas, points = proofs(",", "."), proofs(".", ",")
    for column in cells if not commas and not points else ():
        if (row := column.str.contains(",", literal=True).index_of(True)) is not None:
            why = "could have a decimal comma or a thousands separator. Save numbers as 1234.5"
            raise Ambiguous(row, column.name, why)
    return commas > points
