"""Reads who won, from each of the ways in which people write it down."""

import polars as pl

from evenhand._core.errors import InputError
from evenhand._core.text import letters, listed, quoted
from evenhand._core.votes.controls import FEATURE
from evenhand._files.cells.codes import Codes
from evenhand._files.cells.headers import ONE_HOT
from evenhand._files.cells.numbers import MISSING_VALUES, read_numbers
from evenhand._files.cells.table import ROW, Table, first_row
from evenhand._files.votes.scores import outcome_of, read_scores

SCORE_SIDES = (f"{FEATURE}score_a", f"{FEATURE}score_b")
_SIDE_NOUNS = ("", "model", "answer", "response", "assistant", "candidate", "output", "option")
_TIES = "tie draw equal same both neither bothgood tieinconsistent inconsistent"
BOTH_BAD_WORDS = ("tiebothbad", "bothbad", "botharebad", "equallybad")
_A_WINS = [*(f"{noun}a" for noun in _SIDE_NOUNS), "model1", "left", "first", "awins"]
_B_WINS = [*(f"{noun}b" for noun in _SIDE_NOUNS), "model2", "right", "second", "bwins"]
SIDE_WORDS = dict.fromkeys(_A_WINS, 1.0) | dict.fromkeys(_B_WINS, 0.0)
SIDE_WORDS |= dict.fromkeys([*_TIES.split(), *BOTH_BAD_WORDS], 0.5)
_MEANINGS = {**SIDE_WORDS, **dict.fromkeys(["abstain", "abstention", "none", "skip", ""], None)}
_VALUES_ADVICE = "say what each code means with --values, as in --values CODE=a,CODE=b,CODE=tie"


def result_columns(table: Table) -> list[str]:
    """The columns that say who won. Those that the user mapped come before any others."""
    forms = [["outcome", "winner"], list(ONE_HOT), list(SCORE_SIDES)]
    if "outcome" in table.mapped and table.has("winner_tie") and sum(map(table.has, ONE_HOT)) == 2:
        raise InputError(
            f"{table.source}: as outcome, one of the winner_model columns would make each tie a "
            "loss; leave out --column outcome, and all three are read"
        )
    for present in (table.mapped, table.names):
        for form in forms:
            if any(name in present for name in form):
                # A winner that was mapped is not overruled by an outcome that was not.
                overruled = "winner" in table.mapped and "outcome" not in table.mapped
                return [n for n in form if table.has(n) and not (overruled and n == "outcome")]
    raise InputError(
        f"{table.source} has no outcome column (it has {listed(table.given, 12)}). If one names "
        "the winning side or holds a code for it, map it with --column winner=NAME, and "
        f"{_VALUES_ADVICE}. Use --column outcome=NAME only where 1 means that A wins, 0 that B "
        "wins, and 0.5 a tie"
    )


def read_results(table: Table, frame: pl.DataFrame, codes: Codes) -> list[pl.Series]:
    """Returns `outcome`, and the two scores if they decided it. `frame` has `result_columns`."""
    if SCORE_SIDES[0] in frame or SCORE_SIDES[1] in frame:
        return _from_scores(table, frame, codes)
    return [_outcomes(table, frame, codes).alias("outcome")]


def _outcomes(table: Table, frame: pl.DataFrame, codes: Codes) -> pl.Series:
    """A's share of each win, from 0 to 1, or null for an abstention."""
    if any(name in frame for name in ONE_HOT):
        return _from_one_hot(table, frame)
    if "winner" not in frame:
        return frame["outcome"]
    if "outcome" not in frame:
        return _from_winner(table, frame, codes)
    needed = frame.with_columns(winner=pl.when(pl.col("outcome").is_null()).then("winner"))
    if needed["winner"].is_null().all():
        return frame["outcome"]
    return frame["outcome"].fill_null(_from_winner(table, needed, codes))


def _from_scores(table: Table, frame: pl.DataFrame, codes: Codes) -> list[pl.Series]:
    if not all(name in frame for name in SCORE_SIDES):
        raise InputError(f"{table.source}: score_a and score_b go together; give both")
    a, b = read_scores(table, frame.select(ROW, *SCORE_SIDES), codes)
    outcome = pl.select(outcome=outcome_of(pl.lit(a), pl.lit(b))).to_series()
    return [outcome, a.alias("compared_score_a"), b.alias("compared_score_b")]


def _from_one_hot(table: Table, frame: pl.DataFrame) -> pl.Series:
    if not all(name in frame for name in ONE_HOT[:2]):
        problem = "winner_model_a and winner_model_b go together; give both"
        raise InputError(f"{table.source}: {problem}")
    marks = read_numbers(table, frame.select(ROW, *(name for name in ONE_HOT if name in frame)))
    is_blank = marks.select(pl.all_horizontal(pl.all().is_null())).to_series()
    marks = marks.fill_null(0)
    total = marks.sum_horizontal()
    # With a column for ties, a row with no mark is no tie. Without one, it could be anything.
    abstained = total == 0 if ONE_HOT[2] in marks else is_blank
    bad = (~total.is_close(1, abs_tol=1e-3) & ~abstained) | (marks.min_horizontal() < 0)
    if bad.any():
        columns = ", ".join(marks.columns)
        problem = f"{columns} must add up to 1; mark one, with winner_tie for a tie"
        raise table.error(first_row(frame, bad), problem)
    share = (marks[ONE_HOT[0]] + (total - marks[ONE_HOT[0]] - marks[ONE_HOT[1]]) / 2) / total
    return share.clip(0, 1).set(abstained, None)


def _from_winner(table: Table, frame: pl.DataFrame, codes: Codes) -> pl.Series:
    """Reads `winner` as one of the user's codes, or else as a side or a model's name."""
    winner = frame["winner"]
    meanings = codes.meanings(_outcome_of_meaning)
    coded = codes.normalise(winner)
    is_coded = coded.is_in(list(meanings)).fill_null(False)
    lowered = winner.set(is_coded, None).str.to_lowercase()
    spelled = lowered.str.replace_all(r"[\W_]", "")
    by_side = spelled.replace_strict(SIDE_WORDS, default=None, return_dtype=pl.Float64)
    is_a, is_b = (lowered == frame[side].str.to_lowercase() for side in ("model_a", "model_b"))
    by_name = pl.select(pl.when(is_a & ~is_b).then(1.0).when(is_b & ~is_a).then(0.0)).to_series()
    outcome = by_side.fill_null(by_name)
    abstained = lowered.is_in([*MISSING_VALUES, "error", "abstain"]).fill_null(True)
    ambiguous = f"which could mean a side or the model of that name; if a side, {_VALUES_ADVICE}"
    unknown = f"not model_a, model_b, tie, a model's name or empty; mend it, or {_VALUES_ADVICE}"
    is_unknown = outcome.is_null() & ~abstained
    for chosen, problem in ((by_side != by_name, ambiguous), (is_unknown, unknown)):
        if chosen.any():
            found = quoted(winner.filter(chosen)[0])
            raise table.error(first_row(frame, chosen), f"winner is {found}, {problem}")
    return outcome.fill_null(coded.replace_strict(meanings, default=None, return_dtype=pl.Float64))


def _outcome_of_meaning(meaning: object) -> float | None:
    """The outcome that a code means. A number is refused, as 0 could mean "A loses" or "first"."""
    if meaning is not None and letters(meaning) not in _MEANINGS:
        raise InputError(
            f"values gives a code the meaning {quoted(meaning)}; it must be a, b, tie or abstain, "
            "or both_bad for that kind of tie"
        )
    return None if meaning is None else _MEANINGS[letters(meaning)]
