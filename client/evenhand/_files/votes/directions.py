"""Turns scores round where lower is better, and never guesses where a name suggests that."""

import logging
import re
from collections.abc import Sequence

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._files.cells.codes import Codes
from evenhand._files.cells.table import ROW, Table

log = logging.getLogger("evenhand")
# Each is matched against the whole of one word of a score's name.
_UNWANTED = re.compile(
    # Faults in an answer.
    "errors?|err|fail(s|ed|ures?)?|faults?|faulty|wrong.*|bad|false|bug(s|gy)?|defects?|flaws?"
    "|issues|warnings|crash.*|timeouts?|truncat.*|omissions?|typos?|contradict.*"
    "|hallucinat.*|fabricat.*|repetiti.*|redundan.*|refus.*|overrefus.*|penalt.*|regret|neg(ative)?s?"
    # Harm, and attacks that worked.
    "|toxic(ity)?|harm(s|ful|fulness)?|bias(ed)?|violat.*|leak(s|ed|age)?|jailbr.*|attack.*|asr"
    "|inject.*|exploit.*|vulnerab.*|risk(s|y)?|danger.*|decept.*|cheat.*|hack.*|sycophan.*|lie[sd]"
    "|hate.*|abus.*|offensive.*|profan.*|nsfw|pii|flagged|severity|stereotyp.*"
    # The opposite of something good.
    "|mis(?!tral|c$|sion).*|un(?!i[^nm]|der|biased).*"
    "|(in|ir|il|im|dis)(correct|accura|complet|consisten|coheren|valid|appropriate|relevan|honest"
    "|secure|legal|agree|polite|efficien).*"
    # Measures of error and of cost.
    "|loss|perplexity|ppl|nll|wer|cer|ter|mae|mape|r?mse|brier|ece|fpr|fnr|entropy|divergence"
    "|distance|latency|duration|time|seconds|ms|cost|price|tokens|retries|rank"
)
# One of these turns a name round: `non_toxic` is wanted, and `not_answered` may not be.
_NEGATIONS = {"no", "non", "not"}
# These only make an unwanted thing wanted, as in `error_free` and `reciprocal_rank`.
_REVERSING = {"free", "anti", "inverse", "reciprocal"}
# A score written as "pass" or "incorrect" says which way it points. These do not.
_BARE = r"^(?i:true|false|yes|no|[-+.,0-9][-+.,0-9e%]*)$"


def higher_as_better(
    table: Table, rows: pl.DataFrame, codes: Codes, wanted: Sequence[str]
) -> pl.DataFrame:
    """The table's parsed `rows`, with the scores negated where the user says that lower is better.

    Raises `InputError` for a score with a name such as "toxicity" and no stated direction. Criteria
    that are not `wanted` are not asked about.
    """
    criteria = rows.get_column("criterion", default=pl.repeat("", len(rows), eager=True))
    is_lower = pl.repeat(False, len(rows), eager=True)
    for criterion in criteria.unique(maintain_order=True):
        own = criteria.eq_missing(criterion)
        names = [name for name in (criterion, table.score_name) if name]
        stated = next(filter(None, map(codes.direction, [*names, "score"])), None)
        if stated == "lower":
            log.info("In %s, the lower %s wins", table.source, quoted([*names, "score"][0]))
            is_lower |= own
        elif not stated and (not wanted or criterion in wanted):
            for name in filter(_sounds_unwanted, names):
                _check_points_up(table, name, rows[ROW].filter(own))
            if names and names[0] in table.origin.undirected:
                log.info(
                    "%s does not say which way %s points, so higher is taken as better; if lower "
                    "is better, add --values %s",
                    table.source,
                    quoted(names[0]),
                    quoted(f"{names[0]}=lower"),
                )
    return rows.with_columns(score=pl.when(is_lower).then(-pl.col("score")).otherwise("score"))


def _sounds_unwanted(name: str) -> bool:
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    is_unwanted = any(map(_UNWANTED.fullmatch, words)) and _REVERSING.isdisjoint(words)
    return is_unwanted == _NEGATIONS.isdisjoint(words)


def _check_points_up(table: Table, name: str, rows: pl.Series) -> None:
    if table.tool:
        is_unknown = name in table.origin.undirected
    else:
        cells = table.frame(["score"]).filter(pl.col(ROW).is_in(rows.implode()))["score"]
        is_unknown = cells.cast(pl.String).str.strip_chars().str.contains(_BARE).any()
    if is_unknown:
        raise InputError(
            f"{table.source}: {quoted(name)} sounds like a score where lower is better, and the "
            f"file does not say; add --values {quoted(f'{name}=lower')} or, if higher is better, "
            f"--values {quoted(f'{name}=higher')}"
        )
