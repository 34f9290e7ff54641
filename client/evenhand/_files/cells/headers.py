"""Matches a source's columns to Evenhand's, by name in any spelling or by the user's mapping."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from evenhand._core.errors import InputError
from evenhand._core.text import letters, listed, quoted
from evenhand._core.votes.columns import COLUMN_TYPES
from evenhand._core.votes.controls import FEATURE, is_feature_name
from evenhand._files.cells.chats import parse_cell
from evenhand._files.write.vote_files import FORMAT_COLUMN

ONE_HOT = ("winner_model_a", "winner_model_b", "winner_tie")
MAPPABLE = (
    *COLUMN_TYPES,
    *("winner", "loser", "tie", *ONE_HOT, "answer_a", "answer_b"),
    *("prompt", "model", "answer", "score", "length", "grader_failed"),
    *("messages", "system", "context", "reference", "sample"),
)
_BENCHMARK_COLUMNS = """
    instruction output_1 output_2 generator_1 generator_2 annotator preference dataset output
    generator question question_id uid games baseline model_id choices turn model_1 model_2
    g1_winner g2_winner conversation_a conversation_b response_a response_b conv_metadata
    chosen rejected chosen_model rejected_model winner_model loser_model pair verdict
""".split()  # noqa: SIM905
# True for an epoch in a log whose score was reduced into another epoch's row.
STOOD_FOR = "evenhand_stood_for"
_TIE_SPELLINGS = dict.fromkeys(["istie", "tied", "draw", "isdraw"], "tie")
_BOTH_BAD_SPELLINGS = dict.fromkeys(
    ["isbothbad", "tiebothbad", "winnerbothbad", "winnertiebothbad"], "both_bad"
)
# What a column of votes' times may be called, the likeliest first. Its cells must bear that out.
TIME_SYNONYMS = tuple(
    name + ending
    for name in ("time", "timestamp", "tstamp", "votedat", "datetime", "createdat", "date")
    for ending in ("", "utc", *(["ms"] if "stamp" in name else []))
)
# What else a column of criteria is often called.
CRITERION_SYNONYMS = ("criteria", "metric", "rubric", "dimension", "aspect")
_UNUSED_IN_VOTES = {"score", "length", "messages", "system", "context", "reference", "sample"}


class Column(NamedTuple):
    """A column of the source by position, and the keys that lead from its cell to the value."""

    position: int
    path: tuple[str, ...] = ()

    def value_in(self, cell: Any) -> Any:
        """Follows the path into a cell, which may be JSON text. None if the path is absent."""
        for key in self.path:
            cell = parse_cell(cell)
            if isinstance(cell, Mapping):
                alike = (value for name, value in cell.items() if letters(name) == letters(key))
                cell = cell[key] if key in cell else next(alike, None)
            elif isinstance(cell, list) and re.fullmatch(r"-?[0-9]{1,9}", key):
                cell = cell[int(key)] if -len(cell) <= int(key) < len(cell) else None
            else:
                return None
        return cell


class Headers:
    """Resolves column names. `mapped` maps our names to the source's names or dotted paths."""

    def __init__(self, mapped: Mapping[str, str], extra: Mapping[str, str] | None = None) -> None:
        """`extra` adds columns to recognise, as a map from the source's name to ours."""
        self.mapped = {_our_name(ours): str(theirs) for ours, theirs in mapped.items()}
        known = (*MAPPABLE, *_BENCHMARK_COLUMNS, FORMAT_COLUMN, STOOD_FOR)
        self._known = {letters(name): name for name in known if name != "time"}
        self._known |= _TIE_SPELLINGS | _BOTH_BAD_SPELLINGS
        self._known |= {letters(spelling): ours for spelling, ours in (extra or {}).items()}

    def count_known(self, names: Iterable[object]) -> int:
        """How many of the names are known or mapped, which tells a header row from the rest."""
        mapped = [part for path in self.mapped.values() for part in (path, path.split(".")[0])]
        return len(set(map(letters, names)) & {*self._known, *map(letters, mapped)})

    def find_mapped(self, names: Iterable[object]) -> dict[str, Column]:
        """The columns among `names` that the user mapped, keyed by our names."""
        spelled = [letters(name) for name in names]
        found = {ours: _find_column(theirs, spelled) for ours, theirs in self.mapped.items()}
        return {ours: column for ours, column in found.items() if column}

    def score_name(self, found: Collection[str]) -> str | None:
        """The source's name for its scores, if they are among the mapped columns `found` in it."""
        return self.mapped["score"] if "score" in found else None

    def resolve(
        self, source: str, names: Sequence[object], mapped_elsewhere: Collection[str] = ()
    ) -> dict[str, Column]:
        """The useful columns among `names`, keyed by our names.

        A mapped column replaces one that already has our name. So do those `mapped_elsewhere`,
        which only the source's other records have. An unknown column is kept as `FEATURE` + its
        name if each row is about one model, if its name ends in a, b or difference, or if it may
        hold criteria or times.
        """
        spelled = [letters(name) for name in names]
        columns = self.find_mapped(names)
        displaced = {*columns, *mapped_elsewhere}
        taken = {column.position for column in columns.values() if not column.path}
        for place, spelling in enumerate(spelled):
            ours = self._known.get(spelling)
            # A column of another tool's format keeps its usual role even if it is also mapped.
            is_free = place not in taken or ours in _BENCHMARK_COLUMNS
            if ours and is_free and ours not in displaced:
                columns.setdefault(ours, Column(place))
        for ours, column in columns.items():
            duplicates = [str(name) for name in names if letters(name) == spelled[column.position]]
            if len(duplicates) > 1 and not ("model_a" in columns and ours in _UNUSED_IN_VOTES):
                problem = f"{listed(duplicates)} all mean {ours}; keep one of those columns"
                raise InputError(f"{source}: {problem}")

        is_by_model = columns.keys() & {"model", "model_id", "generator", "score"}
        name_other = _any_column if is_by_model and "model_a" not in columns else _vote_column
        others = {
            place: name_other(names[place])
            for place, spelling in enumerate(spelled)
            if place not in taken and spelling not in self._known
        }
        counts = Counter([*others.values(), *columns])
        unambiguous = {name: Column(n) for n, name in others.items() if name and counts[name] == 1}
        return columns | unambiguous


def _our_name(name: str) -> str:
    """Our spelling of the OURS in --column OURS=THEIRS. Raises if there is no such column."""
    for ours in MAPPABLE:
        if letters(name) == letters(ours):
            return ours
    is_misspelt = get_close_matches(name, MAPPABLE, cutoff=0.85)
    if is_misspelt or not (feature := _feature_column(name)):
        raise InputError(
            f"{quoted(name)} is not one of Evenhand's columns; map a column as OURS=THEIRS, where "
            f"OURS is one of {', '.join(MAPPABLE)}, score_a, score_b, or NAME_a, NAME_b or "
            "NAME_difference for a control of your own"
        )
    return feature


def _find_column(theirs: str, spelled: Sequence[str]) -> Column | None:
    """The column and path that `theirs` names. A name may hold dots, so the longest match wins."""
    parts = re.sub(r"\[(-?\d+)\]", r".\1", theirs).split(".")
    for length in range(len(parts), 0, -1):
        if (head := letters("".join(parts[:length]))) in spelled:
            return Column(spelled.index(head), tuple(parts[length:]))
    return None


def _words(name: object) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name or "")).lower())


def _feature_column(name: object) -> str | None:
    """Our name for a column such as "Citations A", which could be part of a user's own control."""
    words = _words(name)
    stem = "_".join(words[:-1])
    if is_feature_name(stem) and words[-1] in ("a", "b", "difference"):
        return f"{FEATURE}{stem}_{words[-1]}"
    return None


def _vote_column(name: object) -> str | None:
    is_synonym = letters(name) in (*CRITERION_SYNONYMS, *TIME_SYNONYMS)
    return _any_column(name) if is_synonym else _feature_column(name)


def _any_column(name: object) -> str | None:
    return FEATURE + "_".join(words) if (words := _words(name)) else None
