"""Splits dates that are written as text into their parts, and leaves open what the parts mean.

Parsers such as dateutil's guess the order of day and month a cell at a time, and take the machine's
zone for some names. Here a whole column decides; see `dates.py`.
"""

import polars as pl

_MONTH_NAMES = (
    "january januar jänner janvier enero janeiro gennaio januari",
    "february februar février febrero fevereiro febbraio februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august août agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dezembro dicembre",
)
# Each name, cut to any length from three letters. "jui" is the only one that two months share.
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_CLOCK = (
    r"(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r"(?: ?(?<half>[ap])\.? ?m\b\.?)? ?(?<utc>z\b|utc|gmt)? ?"
    # After an offset, the zone's name adds nothing.
    r"(?:(?<sign>[-+])(?<zone_hours>\d\d?):?(?<zone_minutes>[0-5]\d)?\b"
    r"(?: ?[(\[].*[)\]]| [a-z]{3,5}$)?)?"
)
_THREE_PARTS = r"^(?<first>\d+|\p{L}+) (?<middle>\d+|\p{L}+) (?<last>\d+)$"
_REWRITES = (
    (r"^(\d{4})(\d\d)(\d\d)t(\d\d):?(\d\d):?(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"(\d) (\d\d?)\.(\d\d)\.(\d\d)$", "$1 $2:$3:$4"),  # As in Finland: 15.1.2026 10.30.00.
    (r"(\d{4}) (\d\d?)\.(\d\d)$", "$1 $2:$3"),
    (r"^(\d{4}-\d\d-\d\d)z$", "$1 0:00z"),
)
_FILLERS = r"\b(at|of|de|um|uhr|(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?)\b"


def tidied(cells: pl.Series) -> pl.Series:
    """The cells in lower case, without what spreadsheets and people put around a date."""
    text = cells.str.normalize("NFKC").str.to_lowercase().str.replace_all("−", "-", literal=True)
    text = text.str.replace_all(r"\p{Cf}", "").str.replace_all(r"\s+", " ")
    # A workbook gives a cell with only a time of day this date.
    return text.str.strip_chars(" '\"=").str.replace(r"^1899-12-3[01] ", "")


def are_clocks(text: pl.Series) -> pl.Series:
    return text.str.contains(f"^{_CLOCK}$")


def resemble_dates(text: pl.Series) -> pl.Series:
    """Whether each cell was likely meant as a date, even if it cannot be read."""
    month = rf"\b({'|'.join(_MONTHS)})\b"
    return text.str.contains(rf"\d[-/]\d|\d\.\d\d?\.\d|\d年|\d{{8}}t|\d.*{month}|{month}.*\d")


def split_dates(text: pl.Series) -> pl.DataFrame:
    """The parts of each tidied cell. Any that it lacks, or that cannot be read, are null.

    `first`, `middle` and `last` are the date's numbers, with a named month moved to the middle.
    `seconds` is the time from that day's midnight in UTC.
    """
    for pattern, replacement in _REWRITES:
        text = text.str.replace(pattern, replacement)
    clock = text.str.extract_groups(_CLOCK).struct.unnest()
    # Most cells share their day with many others.
    days = text.str.replace(f"t?{_CLOCK}", " ").alias("day").to_frame()
    dates = days.join(_date_parts(days.unique()), "day", "left", maintain_order="left")
    return dates.drop("day").with_columns(_seconds(clock))


def _date_parts(days: pl.DataFrame) -> pl.DataFrame:
    words = pl.col("day").str.replace_all(_FILLERS, " ").str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
    words = words.str.replace(r"^(\d\d?)(\p{Latin}{3})(\d+)", "$1 $2 $3")
    words = words.str.replace_all(r"[-/.,_ 年月日]+", " ").str.strip_chars()
    first, middle, last = (pl.col(name) for name in ("first", "middle", "last"))
    parts = days.with_columns(words.str.extract_groups(_THREE_PARTS).struct.unnest())

    def month(part: pl.Expr) -> pl.Expr:
        return part.replace_strict(_MONTHS, default=None, return_dtype=pl.Int32)

    def number(part: pl.Expr) -> pl.Expr:
        return part.cast(pl.Int32, strict=False)

    leads = month(first).is_not_null()
    return parts.select(
        "day",
        first=pl.when(leads).then(number(middle)).otherwise(number(first)),
        middle=pl.coalesce(month(first), month(middle), number(middle)),
        last=number(last),
        is_named=pl.coalesce(month(first), month(middle)).is_not_null(),
        starts_with_year=(~leads & (first.str.len_chars() == 4)).fill_null(False),
        has_short_year=(last.str.len_chars() == 2).fill_null(False),
    )


def _seconds(clock: pl.DataFrame) -> pl.DataFrame:
    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    hour, minute, second, half = number("hour"), number("minute"), number("second"), pl.col("half")
    is_valid = (hour <= pl.when(half.is_null()).then(23).otherwise(12)) & (minute < 60)
    is_valid |= (hour == 24) & (minute + second == 0) & half.is_null()
    is_valid &= (second < 61) & (number("zone_hours") <= 14)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    ahead = 60 * number("zone_hours") + number("zone_minutes")
    ahead = pl.when(pl.col("sign") == "-").then(-ahead).otherwise(ahead)
    return clock.select(
        seconds=pl.when(is_valid).then(3600 * hour + 60 * (minute - ahead) + second),
        has_zone=pl.coalesce("utc", "sign").is_not_null(),
    )
