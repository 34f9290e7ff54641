"""The list of boards, and a board's report and changes."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from evenhand._core.text import counted
from evenhand._render.pages import reports
from evenhand._render.pages.page import Page
from evenhand._render.tables.board_tables import boards_table, history_table, moment
from evenhand.v1.boards_pb2 import Board, BoardEvent
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.boards.fits import BoardFit
from evenhand_server.web.frame import Gateway, board_url, pager

# The longest that a notice quotes of a failure, as it covers part of the page.
LONGEST_FAILURE = 200


def boards_page(boards: Sequence[Board], failing: Collection[str], gateway: Gateway) -> Page:
    """`failing` names the boards whose last refit failed."""
    table = replace(
        boards_table(boards, failing),
        title="All boards",
        links={(row, 0): board_url(board.name) for row, board in enumerate(boards)},
        flagged={row for row, board in enumerate(boards) if board.name in failing},
    )
    purpose = "To make a board from a file of votes"
    hint = gateway.hint("Make a board", purpose, "board", "add", "NAME", "FILE")
    blocks = [table, hint] if boards else [hint]
    return Page("Boards", f"{counted(len(boards), 'board')}.", blocks=blocks)


def leaves_votes_out(settings: FitTask) -> bool:
    """Whether a fit under these settings may rest on fewer votes than the board has."""
    exclusions = settings.exclude_model, settings.exclude_judge, settings.exclude_voter
    return any((settings.since, settings.until, *exclusions))


def staleness(board: Board, shown: BoardEvent | None, failure: str) -> str:
    """The notice for a page whose figures are as of the event `shown`, or "" if they are current.

    `failure` is why the refit of the board's present revision failed, if it did.
    """
    if not board.batches:
        gone = "Every batch has been retracted, so the board has no votes and no current result."
        return f"This is out of date. {gone}" if shown else ""
    if shown and shown.revision >= board.revision and not board.stale_seconds:
        return ""
    outcome = "Its refit has not finished"
    if failure:
        cut = "…" if len(failure) > LONGEST_FAILURE else ""
        outcome = f"Its refit failed: {failure[:LONGEST_FAILURE]}{cut}"
    figures = f"The figures are of revision {shown.revision}, and the" if shown else "The"
    return (
        f"This is out of date. {figures} board is at revision {board.revision}, with "
        f"{counted(board.votes, 'vote')}. {outcome}."
    )


def report_page(board: Board, fit: BoardFit | None, failure: str, gateway: Gateway) -> Page:
    if not board.batches:
        purpose = "To add a file of votes"
        hint = gateway.hint("Add votes", purpose, "board", "add", board.name, "FILE")
        shown = Page("", "The board has no votes.", blocks=[hint])
    elif fit:
        source = f"Revision {fit.change.revision}, {moment(fit.change.time)}"
        shown = reports.fit_report(fit.summary, source)
    else:
        shown = Page("", "There is no result yet.")
    notice = staleness(board, fit.change if fit else None, failure)
    return replace(shown, title=board.name, notice=notice)


def changes_page(board: Board, events: Sequence[BoardEvent], retracted: Collection[int]) -> Page:
    """`events` are oldest first. `retracted` has the numbers of the batches retracted by now."""
    title, everything = f"{board.name}: changes", board_url(board.name, "/changes")
    if not events:
        return Page(title, "There is no such revision.", blocks=pager(everything, ""))
    first, last, events = events[0].revision, events[-1].revision, events[::-1]
    gone = {n for n, e in enumerate(events) if e.kind == "batch" and e.batch.number in retracted}
    table = history_table(events)
    # A row is known by its revision, which is unique.
    order = [1, 0, *range(2, len(table.header))]
    rows = [[row[column] for column in order] for row in table.rows]
    for n in gone:
        rows[n][-1] += " (retracted since)"
    table = replace(
        table,
        title="Batches and changes",
        header=[table.header[column] for column in order],
        rows=rows,
        text_columns=[0, 1, *table.text_columns[1:]],
        note="Votes is how many the board had after the change.",
        flagged=gone,
    )
    span = f"Revision {last}" if first == last else f"Revisions {first} to {last}"
    older = board_url(board.name, "/changes", last=first - 1) if first > 1 else ""
    blocks = [table, *pager(everything if last < board.revision else "", older)]
    return Page(title, f"{span} of {board.revision:,}, newest first.", blocks=blocks)
