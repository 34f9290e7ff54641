"""A board's ratings over time: a chart of chosen models, and the figures behind it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from evenhand._core.text import counted, listed, quoted
from evenhand._render.pages.drawing import Axis
from evenhand._render.pages.page import Page
from evenhand._render.tables.board_tables import marks_of, moment
from evenhand._render.tables.fit_tables import on_criterion
from evenhand._render.tables.table import TextTable, bounds, figure, with_bounds
from evenhand.v1.boards_pb2 import Board, BoardEvent, Place
from evenhand.v1.results_pb2 import Estimate
from evenhand_server.web.board_pages import leaves_votes_out, staleness
from evenhand_server.web.frame import Choice, Choices, board_url, changes_url

# As many as page.css has colours for.
MOST_LINES = 6
# With more lines than this, their intervals would hide one another.
MOST_WITH_INTERVALS = 3
# How many models are offered before the rest are folded away.
FIRST_CHOICES = 12


class Result(NamedTuple):
    """A refit on one criterion. `changes` are the revisions since the result before it."""

    event: BoardEvent
    changes: range
    places: dict[str, Place]

    @property
    def url(self) -> str:
        revision = self.event.revision
        return changes_url(self.event.board, min(self.changes.start, revision), revision)


class Point(NamedTuple):
    """`is_joined` says whether a line leads to it from the point before."""

    revision: int
    rating: Estimate
    is_provisional: bool
    is_joined: bool
    caption: str
    url: str


class Track(NamedTuple):
    label: str
    points: Sequence[Point]


@dataclass(frozen=True)
class RatingsChart:
    """Drawn by site.html. `gaps` are the runs of revisions that have no ratings."""

    title: str
    note: str
    tracks: Sequence[Track]
    gaps: Sequence[range]
    x: Axis
    y: Axis
    has_intervals: bool


def ratings_page(
    board: Board, events: Sequence[BoardEvent], chosen: Sequence[str], failure: str
) -> Page:
    """`events` are results, oldest first. Without `chosen` models, the chart has the leaders."""
    title, newest = f"{board.name}: ratings over time", events[-1] if events else None
    notice = staleness(board, newest, failure)
    if newest is None:
        return Page(title, "There is no result yet.", notice=notice)
    # Ratings against another baseline are on another scale.
    baseline = newest.result.baseline
    events = [*takewhile(lambda event: event.result.baseline == baseline, events[::-1])][::-1]
    events = [event for event in events if not event.result.expired]
    models = list(dict.fromkeys(p.model for event in events[::-1] for p in event.result.places))
    asked = list(dict.fromkeys(chosen))
    chosen = [model for model in asked if model in models][:MOST_LINES]
    blocks: list[object] = [_chooser(board.name, models, chosen)] if models else []
    for criterion in dict.fromkeys(place.criterion for place in newest.result.places):
        results = list(_results(events, criterion))
        charted = chosen or _leaders(results[-1])
        own = [_chart(results, charted), _each_result(results, charted), _first_and_last(results)]
        blocks += [on_criterion(b, criterion) if criterion else b for b in own if b]

    scale = f" against {quoted(baseline)}" if baseline else ""
    about = f"The last {counted(len(events), 'result')}{scale}."
    if leaves_votes_out(board.settings):
        about += " The board has a window or exclusions, so a result may leave out some votes."
    if board.pinned:
        about += " The board is pinned, so its pinned models keep the figures of an earlier result."
    if left_out := [model for model in asked if model not in chosen]:
        about += (
            f" The chart leaves out {listed(left_out)}, as it takes at most {MOST_LINES} models, "
            "and only those with a rating in these results."
        )
    return Page(title, about, blocks=blocks, notice=notice)


def _results(events: Sequence[BoardEvent], criterion: str) -> Iterator[Result]:
    before = events[0].revision - 1
    for event in events:
        places = {p.model: p for p in event.result.places if p.criterion == criterion}
        yield Result(event, range(before + 1, event.revision + 1), places)
        before = event.revision


def _leaders(result: Result) -> list[str]:
    """The best of the largest group. Provisional models come last, and so crowd out no other."""
    places = [place for place in result.places.values() if not place.group]
    rivals = [place for place in places if place.model != result.event.result.baseline] or places
    return [place.model for place in sorted(rivals, key=lambda p: p.provisional)][:MOST_LINES]


def _chooser(board: str, models: Sequence[str], chosen: Sequence[str]) -> Choices:
    def choice(model: str) -> Choice:
        after = [m for m in chosen if m != model] if model in chosen else [*chosen, model]
        to = board_url(board, "/ratings", model=after) if len(after) <= MOST_LINES else ""
        return Choice(model, to, model in chosen)

    in_view = {*models[:FIRST_CHOICES], *chosen}
    items = [Choice("The leaders", board_url(board, "/ratings"), not chosen)]
    items += [choice(model) for model in models if model in in_view]
    more = [choice(model) for model in sorted(models) if model not in in_view]
    note = f"Choose up to {MOST_LINES}. Choose one again to drop it."
    return Choices("Models to follow", items, note, more)


def _figures(place: Place | None) -> str:
    place = place or Place()
    return with_bounds(place.rating, ".0f") + "".join(f", {mark}" for mark in marks_of(place))


def _points(results: Sequence[Result], model: str) -> Iterator[Point]:
    before = None
    for result in results:
        event, place = result.event, result.places.get(model)
        # Another group's ratings are on a scale of their own.
        if place is None or place.group:
            before = None
            continue
        is_joined = bool(before) and len(result.changes) <= 1 and not place.provisional
        caption = (
            f"{model}: {_figures(place)}, rank {place.rank}. Revision {event.revision}, with "
            f"{counted(event.votes, 'vote')} on the board."
        )
        yield Point(event.revision, place.rating, place.provisional, is_joined, caption, result.url)
        before = None if place.provisional else place


def _chart(results: Sequence[Result], models: Sequence[str]) -> RatingsChart | None:
    found = {model: points for model in models if (points := list(_points(results, model)))}
    if not found:
        return None
    tracks = [
        Track(f"{label} (provisional)" if points[-1].is_provisional else label, points)
        for label, points in found.items()
    ]
    points = [point for track in tracks for point in track.points]
    sound = [point.rating for point in points if not point.is_provisional]
    if has_intervals := len(tracks) <= MOST_WITH_INTERVALS and bool(sound):
        y = Axis.around(sound, [rating.estimate for rating in sound], "{:g}".format)
    else:
        ratings = sound or [point.rating for point in points]
        y = Axis.over([rating.estimate for rating in ratings], "{:g}".format)
    revisions = [result.event.revision for result in results]
    # The room at the left keeps the first points clear of the axis's labels.
    ends = [revisions[0] - max(revisions[-1] - revisions[0], 1) / 12, revisions[-1]]
    x = Axis.over(ends, lambda n: f"{n:,.0f}" if n == round(n) >= revisions[0] else "")
    gaps = [result.changes[:-1] for result in results if len(result.changes) > 1]

    baseline = results[-1].event.result.baseline
    origin = f"{quoted(baseline)} is 1000" if baseline else "1000 is the average, which moves"
    notes = [
        f"{origin}. Each point rests on the votes of its own revision, and links to its batch."
    ]
    if has_intervals:
        notes.append("Upright lines are 95% intervals.")
    if gaps:
        notes.append(
            "Nothing is known inside a grey band: a rating may have dropped and come back."
        )
    if len(sound) < len(points):
        notes.append("A hollow point is provisional, and is drawn at the edge if it lies beyond.")
    if apart := [m for m in models if any(r.places.get(m, Place()).group for r in results)]:
        notes.append(f"There is no point for {listed(apart)} where no votes link it to the rest.")
    return RatingsChart("Ratings", " ".join(notes), tracks, gaps, x, y, has_intervals)


def _each_result(results: Sequence[Result], models: Sequence[str]) -> TextTable:
    def changes(result: Result) -> str:
        if len(result.changes) > 1:
            return f"revisions {result.changes[0]} to {result.changes[-1]}"
        return f"revision {result.event.revision}"

    results = results[::-1]
    rows = [
        [
            changes(result),
            moment(result.event.time),
            f"{result.event.votes:,}",
            *(_figures(result.places.get(model)) for model in models),
        ]
        for result in results
    ]
    note = (
        "The charted ratings with their 95% intervals, newest first. Each row rests on other "
        "votes, and links to the batches and changes that it took in."
    )
    header = ["After", "Time", "Votes on the board", *(f"Rating of {model}" for model in models)]
    links = {(row, 0): result.url for row, result in enumerate(results)}
    return TextTable("Each result", header, rows, (0, 1), note, links)


def _first_and_last(results: Sequence[Result]) -> TextTable:
    last = results[-1].event
    places = list(results[-1].places.values())
    earliest = {model: result for result in results[::-1] for model in result.places}
    firsts = [earliest[place.model] for place in places]
    then = [first.places[place.model] for first, place in zip(firsts, places, strict=True)]
    columns = {
        "Model": [place.model for place in places],
        "Rank": [str(place.rank) for place in places],
        "Rating": [figure(place, "rating", ".0f") for place in places],
        "95% interval": [bounds(place.rating, ".0f") for place in places],
        "Notes": [", ".join(marks_of(place)) for place in places],
        "First revision": [str(first.event.revision) for first in firsts],
        "First rank": [str(place.rank) for place in then],
        "First rating": list(map(_figures, then)),
    }
    note = (
        f"Each model at revision {last.revision}, when the board had "
        f"{counted(last.votes, 'vote')}. The last three columns are from the first of these "
        "results that has the model, and so rest on other votes."
    )
    if any(place.provisional for place in (*places, *then)):
        note += " A provisional model has only won, or only lost, so its rank is a guess."
    if any(place.group for place in (*places, *then)):
        note += " Models of different groups never met, and cannot be compared."
    if not any(columns["Notes"]):
        del columns["Notes"]
    table = TextTable.of_columns("Latest and first", columns, ["Model", "Notes"], note)
    links = {(n, 0): board_url(last.board, "/ratings", model=p.model) for n, p in enumerate(places)}
    return replace(table, links=links, by_model=True)
