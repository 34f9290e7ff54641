"""The series that describe a board, and which of them fit within the limit."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from evenhand._core.gate.verdict import FAIL, INCONCLUSIVE, PASS
from evenhand._core.tasks.criteria import each_criterion
from evenhand.v1.boards_pb2 import Board
from evenhand.v1.results_pb2 import FitSummary, Standing
from evenhand_server.boards.monitored import DecisionCounts

# Anyone who reaches the port sees these. After `board_`, each is named as its field of `Board`.
OPEN = {
    "board_votes": "Votes on a board.",
    "board_batches": "Batches on a board.",
    "board_models": "Models on a board.",
    "board_stale_seconds": "How long a board's refit has been pending.",
}
# These tell how good a model is, so `endpoint.py` decides who sees them.
SCORES = {
    "rating": "A model's rating. Compare it only within one board, criterion and group.",
    "rating_low": "The lower bound of a rating's 95% interval.",
    "rating_high": "The upper bound of a rating's 95% interval.",
    "rating_provisional": "Whether a model has too one-sided a record for its figures to be sound.",
    "rating_group": "The group of models that a rating can be compared with. The largest is 0.",
    "vs_baseline": "A model's debiased probability of beating the board's baseline.",
    "vs_baseline_low": "The lower bound of that probability's 95% interval.",
    "vs_baseline_high": "The upper bound of that probability's 95% interval.",
    "board_baseline": "Always 1. Its label names the baseline of the result that is shown.",
    "board_warnings": "The warnings of the result that is shown, by their code.",
    "board_series_left_out": "Series of a board's result that max_score_series leaves out.",
    "gate_decisions_total": "Decisions in a board's history.",
    "gate_decision_timestamp_seconds": "When a board's gate last made this decision.",
}


class Series(NamedTuple):
    """One value. The name lacks its prefix, and the labels lack the board."""

    name: str
    labels: dict[str, str]
    value: float


def of_status(board: Board) -> list[Series]:
    return [Series(name, {}, getattr(board, name.removeprefix("board_"))) for name in OPEN]


def of_decisions(made: DecisionCounts) -> Iterator[Series]:
    for decision in (PASS, FAIL, INCONCLUSIVE):
        labels = {"decision": decision}
        # A count of 0 is there too, or `increase` would miss the first decision.
        yield Series("gate_decisions_total", labels, made.counts[decision])
        if decision in made.times:
            yield Series("gate_decision_timestamp_seconds", labels, made.times[decision])


def of_result(summary: FitSummary) -> Iterator[list[Series]]:
    """A result in parts that are shown whole or not at all, the most important first.

    The first has the warnings and the baseline's name. Each of the others is one model on all
    criteria. They go by the model's best place on any criterion, and then by its name.
    """
    about: list[Series] = []
    rows: dict[str, list[tuple[int, Standing, dict[str, str]]]] = defaultdict(list)
    for fit in each_criterion(summary):
        labels = {"criterion": fit.criterion} if summary.criteria else {}
        codes = Counter(warning.code for warning in fit.warnings)
        about += [Series("board_warnings", labels | {"code": c}, n) for c, n in codes.items()]
        for place, row in enumerate(fit.leaderboard):
            if row.HasField("rating"):
                rows[row.model].append((place, row, labels))
    if baseline := summary.settings.baseline:
        about.append(Series("board_baseline", {"baseline": baseline}, 1))
    yield about
    for model in sorted(rows, key=lambda name: (min(each[0] for each in rows[name]), name)):
        yield [series for _, row, labels in rows[model] for series in _of_standing(row, labels)]


def _of_standing(row: Standing, labels: dict[str, str]) -> Iterator[Series]:
    labels = labels | {"model": row.model}
    yield Series("rating_provisional", labels, row.provisional)
    yield Series("rating_group", labels, row.group)
    for name, figure in (("rating", row.rating), ("vs_baseline", row.vs_baseline)):
        if figure.ListFields():
            yield Series(name, labels, figure.estimate)
        if figure.HasField("low"):
            yield Series(f"{name}_low", labels, figure.low)
        if figure.HasField("high"):
            yield Series(f"{name}_high", labels, figure.high)


def share_out(limit: int, boards: Sequence[Sequence[int]]) -> list[int]:
    """How many series each board may show, given the sizes of its parts.

    The boards take turns to add a part, so that a large board cannot crowd out a small one. A board
    stops at its first part that does not fit.
    """
    wanted = [sum(sizes) for sizes in boards]
    if sum(wanted) <= limit:
        return wanted
    shares, waiting = [0] * len(boards), list(enumerate(boards))
    for turn in count():
        served = []
        for index, sizes in waiting:
            if turn < len(sizes) and sizes[turn] <= limit:
                shares[index] += sizes[turn]
                limit -= sizes[turn]
                served.append((index, sizes))
        if not (waiting := served):
            break
    return shares
