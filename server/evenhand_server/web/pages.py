"""The service's pages, from the messages that `site.py` gathers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from urllib.parse import quote

from evenhand._core.text import counted, quoted
from evenhand._render.pages import page, reports
from evenhand._render.pages.drawing import Axis, LineChart, Series
from evenhand._render.pages.page import Page
from evenhand._render.tables.board_tables import boards_table, history_table, labels_of, moment
from evenhand._render.tables.job_tables import jobs_table, workers_table
from evenhand._render.tables.table import TextTable, bounds, figure, with_bounds
from evenhand.v1.boards_pb2 import Board, BoardEvent, Refit
from evenhand.v1.jobs_pb2 import Job, Worker
from evenhand.v1.results_pb2 import FitSummary

# As many as page.css has colours for.
MOST_LINES = 6


def problem_page(title: str, message: str, version: str) -> str:
    return _served(Page(title, message), version)


def boards_page(boards: Sequence[Board], version: str) -> str:
    links = {(row, 0): _url(board.name) for row, board in enumerate(boards)}
    blocks = [replace(boards_table(boards), title="All boards", links=links)] if boards else []
    about = f"{counted(len(boards), 'board')}. To make one, run evenhand board add."
    return _served(Page("Boards", about, blocks=blocks), version)


def jobs_page(jobs: Sequence[Job], workers: Sequence[Worker], version: str) -> str:
    tables = [
        replace(workers_table(workers), title="Workers"),
        replace(jobs_table(jobs), title="The newest jobs"),
    ]
    notice = "" if workers else "No worker is running, so jobs and refits wait."
    about = f"{counted(len(workers), 'live worker')}."
    blocks = [table for table in tables if table.rows]
    return _served(Page("Jobs and workers", about, blocks=blocks, notice=notice), version)


def report_page(
    board: Board, fitted: tuple[BoardEvent, FitSummary] | None, failure: str, version: str
) -> str:
    """`fitted` is the newest result, with the event that made its revision."""
    shown, notice = Page("", "There is no result yet."), ""
    if fitted and board.votes:
        change, summary = fitted
        shown = reports.fit_report(summary, f"Revision {change.revision}, {moment(change.time)}")
    if board.votes and board.fitted_revision < board.revision:
        outcome = f"Its refit failed: {failure}" if failure else "A refit is on its way"
        notice = (
            f"This is out of date. The board is at revision {board.revision}, with "
            f"{counted(board.votes, 'vote')}. {outcome}."
        )
    return _served(replace(shown, title=board.name, notice=notice), version, board.name)


def ratings_page(
    board: Board, results: Sequence[BoardEvent], models: Sequence[str], version: str
) -> str:
    """`results` are oldest first. Without `models`, the chart has those that lead now."""
    # Ratings against another baseline are on another scale.
    baseline = results[-1].result.baseline if results else ""
    results = [*takewhile(lambda event: event.result.baseline == baseline, results[::-1])][::-1]
    newest = results[-1].result.places if results else []
    blocks: list[LineChart | TextTable] = []
    for criterion in dict.fromkeys(place.criterion for place in newest):
        own = [_of_criterion(event, criterion) for event in results]
        chart, table = _ratings_chart(own, models), _ratings_table(board, own)
        prefix = criterion and f"{criterion}: "
        blocks += [replace(chart, title=prefix + chart.title)]
        blocks += [replace(table, title=prefix + table.title)]
    about = f"The last {counted(len(results), 'result')} with today's baseline."
    shown = Page(f"{board.name}: ratings over time", about, blocks=blocks)
    return _served(shown, version, board.name)


def decisions_page(board: Board, events: Sequence[BoardEvent], version: str) -> str:
    events = events[::-1]
    decided = [event.decision for event in events]
    columns = {
        "Time": [moment(event.time) for event in events],
        "Decision": [each.decision.upper() for each in decided],
        "Candidate": [each.candidate for each in decided],
        "Baseline": [each.baseline for each in decided],
        "Beats baseline": [figure(each, "vs_baseline", ".1%") for each in decided],
        "Interval": [bounds(each.vs_baseline, ".1%") for each in decided],
        "Bar": [f"{each.at_least:.1%}" for each in decided],
        "Votes": [f"{event.votes:,}" for event in events],
        "Waived": [" ".join(each.allowed) for each in decided],
        "By": [event.submitter for event in events],
        "Labels": [labels_of(event) for event in events],
    }
    texts = ("Time", "Decision", "Candidate", "Baseline", "Waived", "By", "Labels")
    links = {(n, 1): f"{_url(board.name)}/decisions/{e.cursor}" for n, e in enumerate(events)}
    note = "Newest first. Each decision leads to its reasons."
    table = TextTable.of_columns("Gate decisions", columns, texts, note, links=links, by_model=True)
    blocks = [table] if events else []
    about = f"The last {counted(len(events), 'decision')}."
    return _served(Page(f"{board.name}: decisions", about, blocks=blocks), version, board.name)


def decision_page(board: Board, event: BoardEvent, version: str) -> str:
    parts = [f"The board {board.name} at revision {event.revision}", counted(event.votes, "vote")]
    parts += [moment(event.time), event.submitter and f"by {event.submitter}", labels_of(event)]
    report = reports.gate_report(event.decision, None, ", ".join(filter(None, parts)))
    return _served(report, version, board.name)


def changes_page(board: Board, events: Sequence[BoardEvent], version: str) -> str:
    blocks = [replace(history_table(events[::-1]), title="Batches and changes")]
    about = f"The last {counted(len(events), 'change')}, newest first."
    return _served(Page(f"{board.name}: changes", about, blocks=blocks), version, board.name)


def _url(board: str) -> str:
    return f"/boards/{quote(board, safe='')}"


def _served(shown: Page, version: str, board: str | None = None) -> str:
    links = {"Boards": "/", "Jobs": "/jobs"}
    if board:
        links["Report"] = _url(board)
        for name in ("ratings", "decisions", "changes"):
            links[name.capitalize()] = f"{_url(board)}/{name}"
    return page.as_html(replace(shown, links=links, version=version))


def _of_criterion(event: BoardEvent, criterion: str) -> BoardEvent:
    places = [place for place in event.result.places if place.criterion == criterion]
    return BoardEvent(
        revision=event.revision, result=Refit(places=places, baseline=event.result.baseline)
    )


def _ratings_chart(results: Sequence[BoardEvent], models: Sequence[str]) -> LineChart:
    newest, baseline = results[-1].result.places, results[-1].result.baseline
    settled = [place.model for place in newest if not (place.provisional or place.group)]
    charted = models or [model for model in settled if model != baseline]
    points: dict[str, list[tuple[float, float]]] = {model: [] for model in charted[:MOST_LINES]}
    for event in results:
        for place in event.result.places:
            if place.model in points and not place.provisional:
                points[place.model].append((event.revision, place.rating.estimate))
    series = [Series(model, found) for model, found in points.items() if found]
    revisions = [event.revision for event in results]
    x = Axis.over(revisions, lambda n: f"{n:,.0f}" if n.is_integer() else "")
    y = Axis.over((rating for each in series for _, rating in each.points), "{:g}".format)
    origin = "1000 is the average, which moves as models join"
    if baseline:
        origin = f"{quoted(baseline)} is 1000"
    caution = "Early results rest on few votes, so read a change against the intervals below."
    return LineChart("Ratings", f"{origin}. {caution}", series, x, y, "Revision")


def _ratings_table(board: Board, results: Sequence[BoardEvent]) -> TextTable:
    now = results[-1].result.places
    first = {
        place.model: (event, place) for event in results[::-1] for place in event.result.places
    }
    then = [first[place.model] for place in now]
    columns = {
        "Model": [place.model for place in now],
        "Rank": [str(place.rank) for place in now],
        "Rating": [figure(place, "rating", ".0f") for place in now],
        "95% interval": [bounds(place.rating, ".0f") for place in now],
        "First revision": [str(event.revision) for event, _ in then],
        "First rank": [str(place.rank) for _, place in then],
        "First rating": [with_bounds(place.rating, ".0f") for _, place in then],
    }
    chart_url = f"{_url(board.name)}/ratings?model="
    links = {(row, 0): chart_url + quote(place.model, safe="") for row, place in enumerate(now)}
    note = "Each model now, and in the first of these results that has it. Choose one to chart it."
    return TextTable.of_columns(
        "Then and now", columns, ["Model"], note, links=links, by_model=True
    )
