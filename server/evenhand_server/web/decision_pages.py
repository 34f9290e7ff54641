"""A board's gate decisions, each with the votes behind it and what became of them."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand._core.text import counted, listed, quoted
from evenhand._render.pages import reports
from evenhand._render.pages.page import Page
from evenhand._render.tables.board_tables import labels_of, moment, overridden
from evenhand._render.tables.table import ABSENT, TextTable, figure, with_bounds
from evenhand.v1.boards_pb2 import Board, BoardEvent
from evenhand.v1.results_pb2 import GateDecision
from evenhand_server.boards.decision_basis import Basis, StoredBatch
from evenhand_server.web.board_pages import leaves_votes_out
from evenhand_server.web.frame import Gateway, board_url, changes_url, pager

MOST_BATCHES = 200
_FIGURES = ("Beats baseline", "Bar", "Votes", "Batches")
# These columns are shown even if they are empty.
_ALWAYS = ("Time", "Decision", "Candidate", "Baseline", *_FIGURES)


def decisions_page(
    board: Board,
    events: Sequence[BoardEvent],
    bases: Sequence[Basis],
    total: int,
    links: tuple[str, str],
    gateway: Gateway,
) -> Page:
    """`events` are newest first, and are some of `total`. `links` are as for `pager`."""
    title, about = f"{board.name}: decisions", f"{counted(total, 'decision')}."
    if not total:
        words = ["board", "gate", board.name, "--candidate", "MODEL"]
        if not board.settings.baseline:
            words += ["--baseline", "BASELINE"]
        hint = gateway.hint("Gate a model", "To decide on a model", *words)
        return Page(title, about, blocks=[hint])
    decided = [event.decision for event in events]
    columns = {
        "Time": [moment(event.time) for event in events],
        "Decision": [each.decision.upper() for each in decided],
        "Overridden": [" ".join(overridden(each)) for each in decided],
        "Since then": list(map(_marks, bases)),
        "Candidate": [each.candidate for each in decided],
        "Of": list(map(_among, decided)),
        "Baseline": [each.baseline for each in decided],
        "Criterion": [each.criterion for each in decided],
        "Beats baseline": [with_bounds(each.vs_baseline, ".1%") for each in decided],
        "Bar": [f"{each.at_least:.1%}" for each in decided],
        "Votes": [figure(event, "candidate_votes", ",") for event in events],
        "Batches": [
            f"{len(_batches_on(each, b)):,}" for each, b in zip(decided, bases, strict=True)
        ],
        "Cross-checks": list(map(_checks, decided)),
        "Loosened": ["; ".join(each.loosened) for each in decided],
        "By": [event.submitter for event in events],
        "Labels": [labels_of(event) for event in events],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells) or name in _ALWAYS}
    note = (
        "Newest first. Each row rests on the board as it was then, and links to its reasons. Votes "
        "and Batches count those on the candidate."
    )
    if any(each.criteria or each.candidates for each in decided):
        note += " Of several criteria or candidates, a row has the one that settled the decision."
    if len(events) < total:
        note += f" This page has {len(events)} of the {total:,}, and its search finds only those."
    table = TextTable.of_columns(
        "Gate decisions",
        columns,
        [name for name in columns if name not in _FIGURES],
        note,
        links={
            (n, 1): board_url(board.name, f"/decisions/{e.cursor}") for n, e in enumerate(events)
        },
        flagged={n for n, basis in enumerate(bases) if _marks(basis)},
        by_model=True,
    )
    return Page(title, about, blocks=[*([table] if events else []), *pager(*links)])


def decision_page(board: Board, event: BoardEvent, basis: Basis) -> Page:
    parts = [f"The board {board.name} at revision {event.revision}", moment(event.time)]
    parts += [event.submitter and f"by {event.submitter}", labels_of(event)]
    report = reports.gate_report(event.decision, None, ", ".join(filter(None, parts)))
    about = report.about
    if event.revision < board.revision:
        about += f" The board has changed since, and is at revision {board.revision}."
    blocks = [*report.blocks, _batches_table(event, basis)]
    return replace(report, about=about, blocks=blocks, notice=_notice(basis))


def _among(decision: GateDecision) -> str:
    count = len(decision.candidates)
    return f"{'best' if decision.best else 'worst'} of {count:,}" if count > 1 else ""


def _checks(decision: GateDecision) -> str:
    """Counts the cross-checks of every criterion and candidate that had to pass."""
    candidates = [decision] if decision.best else decision.candidates or [decision]
    checks = [c for each in candidates for part in each.criteria or [each] for c in part.checks]
    return f"{sum(check.holds for check in checks)} of {len(checks)} hold" if checks else ""


def _batches_on(decision: GateDecision, basis: Basis) -> list[StoredBatch]:
    return [batch for batch in basis.own if decision.candidate in batch.models]


def _gone(batches: Sequence[StoredBatch]) -> list[StoredBatch]:
    return [batch for batch in batches if batch.retracted]


def _marks(basis: Basis) -> str:
    marks = {
        f"{len(_gone(basis.own)):,} of its batches retracted": _gone(basis.own),
        "other votes retracted": _gone(basis.others) and not _gone(basis.own),
        **{f"{kind} excluded": True for kind in basis.excluded},
        "window narrowed": basis.is_cut_off,
    }
    return ", ".join(filter(marks.get, marks))


def _notice(basis: Basis) -> str:
    changes = []
    if gone := _gone(basis.own):
        changes.append(
            f"retracted {len(gone):,} of the {_batches(len(basis.own))} on the candidate"
        )
    if gone := _gone(basis.others):
        changes.append(f"retracted {_batches(len(gone))} on other models")
    changes += [f"excluded the {kind} {listed(names, 3)}" for kind, names in basis.excluded.items()]
    if basis.is_cut_off:
        changes.append("narrowed its window")
    if not changes:
        return ""
    return f"Since this decision, the board has {', and '.join(changes)}. Gate again to rely on it."


def _batches(count: int) -> str:
    return f"{count:,} batch" + ("" if count == 1 else "es")


def _batches_table(event: BoardEvent, basis: Basis) -> TextTable:
    decision = event.decision
    # Those that were retracted come first, so that the limit never hides one.
    found = [*basis.own, *_gone(basis.others)]
    shown = sorted(found, key=lambda batch: (not batch.retracted, -batch.number))[:MOST_BATCHES]
    own = {batch.number for batch in basis.own}
    columns = {
        "Batch": [f"batch {batch.number}" for batch in shown],
        "Votes in it": [f"{batch.votes:,}" for batch in shown],
        "Is about": ["the candidate" if b.number in own else "other models" for b in shown],
        "Since then": [
            f"retracted at revision {b.retracted}" if b.retracted else ABSENT for b in shown
        ],
    }
    votes = counted(event.candidate_votes, "vote") if event.HasField("candidate_votes") else "votes"
    criterion = f" for {quoted(decision.criterion)}" if decision.criteria else ""
    note = (
        f"The decision rests on {votes} on {quoted(decision.candidate)}{criterion}, from "
        f"{_batches(len(_batches_on(decision, basis)))}. The whole board then had "
        f"{counted(event.votes, 'vote')} in {_batches(event.batches)}. Votes on other models help "
        "only to rate its opponents and to measure the biases."
    )
    if leaves_votes_out(decision.settings):
        note += " The window or the exclusions may have left out any of these batches' votes."
    if len(shown) < len(found):
        note += f" These are {len(shown)} of {len(found):,}."
    return TextTable.of_columns(
        "The votes behind it",
        columns,
        ("Batch", "Is about", "Since then"),
        note,
        links={(n, 0): changes_url(event.board, b.added, b.added) for n, b in enumerate(shown)},
        flagged={n for n, batch in enumerate(shown) if batch.retracted},
    )
