"""Which votes a fit leaves out. This one rule serves local fits, workers, boards and `losses`."""

import time
from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand._core.checks import check_name
from evenhand._core.errors import InputError
from evenhand._core.tasks.options import SelectionOptions, declared
from evenhand._core.tasks.pins import pin_of
from evenhand._core.tasks.windows import EDGES, Window, has_window
from evenhand._core.text import quoted
from evenhand._core.votes.columns import (
    NAME_TABLES,
    PROMPT_NAMES,
    as_count,
    model_count,
    model_id,
    model_names,
)
from evenhand._core.wire.chunks import Columns
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.results_pb2 import LeftOut
from evenhand.v1.tasks_pb2 import FitTask

_SIDES = ("model_a", "model_b")
# Each option that excludes by name, with the columns in which it looks.
EXCLUSIONS = {"exclude_model": _SIDES, "exclude_judge": ("judge",), "exclude_voter": ("voter",)}


class Selection(NamedTuple):
    """Whether each row is kept, and the counts of those that are not."""

    kept: NDArray[np.bool_]
    left_out: LeftOut


def selects(fit: FitTask) -> bool:
    return has_window(fit) or any(getattr(fit, option) for option in EXCLUSIONS)


def without_selection(fit: FitTask) -> FitTask:
    whole = copy(fit)
    for option in declared(SelectionOptions):
        whole.ClearField(option)  # type: ignore[arg-type]
    return whole


def resolve_selection(fit: FitTask) -> None:
    """Turns dates and ages into instants, and refuses options that contradict each other."""
    window = Window.of(fit, time.time())
    if window.since > window.until:
        raise InputError(
            f"since is {quoted(fit.since)}, which is after until, {quoted(fit.until)}; swap them"
        )
    window.write_to(fit)
    for option in EXCLUSIONS:
        names = getattr(fit, option)
        if "" in names:
            raise InputError(f"{option} has an empty name; name one, or leave it out")
        names[:] = sorted({*names})
    for role, model in (("baseline", fit.baseline), ("exact model", fit.exact)):
        check_not_excluded(role, model, fit)
    if fit.gold in fit.exclude_judge:
        raise InputError(f"the gold judge {quoted(fit.gold)} is in exclude_judge; leave one out")
    if fit.exclude_model and (pinned := {*pin_of(fit).models} & {*fit.exclude_model}):
        raise InputError(
            f"exclude_model has {quoted(min(pinned))}, but the pin keeps its score; take the pin "
            "off, exclude the model, and pin again"
        )


def check_not_excluded(role: str, model: str, fit: FitTask) -> None:
    if model in fit.exclude_model:
        raise InputError(
            f"the {role} {quoted(model)} is in exclude_model; name another, or stop excluding it"
        )


def check_names_match(fit: FitTask, catalog: Catalog, of: str = "votes") -> None:
    """Refuses an exclusion that names nobody, and suggests the nearest name."""
    for option, name in unmatched(fit, catalog):
        if option == "exclude_model" and not catalog.models:
            wanted = f"it must be an id below {catalog.num_models}"
            raise InputError(f"{option} {quoted(name)} is not in the {of}; {wanted}")
        check_name(option, name, list(_ids(option, fit, catalog)), of)


def unmatched(fit: FitTask, catalog: Catalog) -> Iterator[tuple[str, str]]:
    """Each option and name that matches nothing in the votes."""
    for option in EXCLUSIONS:
        if names := getattr(fit, option):
            known = _ids(option, fit, catalog)
            yield from ((option, name) for name in names if name not in known)


def _ids(option: str, fit: FitTask, catalog: Catalog) -> dict[str, int]:
    """The ids of the names that an option may give."""
    if option == "exclude_model" and not catalog.models:
        numbered = {name: model_id(catalog, name) for name in fit.exclude_model}
        return {name: number for name, number in numbered.items() if number is not None}
    if option == "exclude_voter" and not catalog.voters:
        return dict(catalog.voter_ids)
    table = getattr(catalog, option.removeprefix("exclude_") + "s")
    return {name: number for number, name in enumerate(table)}


def select(fit: FitTask, catalog: Catalog, columns: Columns) -> Selection:
    """Applies a resolved task. A vote is counted under the first reason that leaves it out."""
    kept, counts = np.ones(catalog.vote_count, bool), {}
    weight = columns.get("weight")

    def total(rows: NDArray[np.bool_]) -> int:
        return as_count(int(rows.sum()) if weight is None else float(weight[rows].sum()))

    for reason, rows in _reasons(fit, catalog, columns):
        counts[reason] = total(rows & kept)
        kept &= ~rows
    if not kept.any():
        raise InputError(_why_none_is_left(fit, columns))
    return Selection(kept, LeftOut(votes=total(~kept), **counts))  # type: ignore[arg-type]


def _reasons(
    fit: FitTask, catalog: Catalog, columns: Columns
) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """Each field of `LeftOut`, with the rows that it applies to."""
    if has_window(fit) and "time" in columns:
        times, window = columns["time"], Window.of(fit, time.time())
        yield "undated", np.isnan(times)
        yield "too_early", times < window.since
        yield "too_late", times > window.until
    for option, looked_in in EXCLUSIONS.items():
        if (names := getattr(fit, option)) and looked_in[0] in columns:
            known = _ids(option, fit, catalog)
            ids = [known[name] for name in names if name in known]
            rows = np.logical_or.reduce([np.isin(columns[each], ids) for each in looked_in])
            yield option.replace("exclude", "by"), rows


def _why_none_is_left(fit: FitTask, columns: Columns) -> str:
    times = columns.get("time", np.empty(0))
    if not has_window(fit) or Window.of(fit, time.time()).holds(times).any():
        options = " and ".join(option for option in EXCLUSIONS if getattr(fit, option))
        return f"no vote is left after {options}; exclude less"
    window = " ".join(f"{edge} {getattr(fit, edge)}" for edge in EDGES if getattr(fit, edge))
    if np.isnan(times).all():
        return f"no vote has a time, so none is in the window {window}; add times to the votes"
    span = FitTask()
    Window(*np.floor([np.nanmin(times), np.nanmax(times)]).tolist()).write_to(span)
    return f"no vote is in the window {window}; the votes run from {span.since} to {span.until}"


def keep_rows(catalog: Catalog, columns: Columns, kept: NDArray[Any]) -> tuple[Catalog, Columns]:
    """The votes as if the other rows had never been there: names with no vote left are gone."""
    rows, smaller = np.flatnonzero(kept), copy(catalog)
    taken = {name: each if name == PROMPT_NAMES else each[rows] for name, each in columns.items()}
    smaller.vote_count = len(rows)
    if catalog.batch_rows:
        sizes = np.diff(np.searchsorted(rows, np.cumsum([0, *catalog.batch_rows])))
        smaller.batch_rows[:] = sizes[sizes > 0].tolist()
    models = _renumber(taken, _SIDES, model_names(catalog))
    if len(models) < model_count(catalog):
        smaller.models[:], smaller.num_models = models, len(models)
    for column, table in NAME_TABLES.items():
        if column in taken and column != "voter":  # No result lists the voters.
            getattr(smaller, table)[:] = _renumber(taken, [column], getattr(catalog, table))
    return smaller, taken


def _renumber(columns: Columns, of: Sequence[str], names: Sequence[str]) -> list[str]:
    """Closes the gaps in the ids of these columns. Returns the names that are still used."""
    is_used = np.zeros(len(names), bool)
    for column in of:
        is_used[columns[column]] = True
    if not is_used.all():
        new_id = (np.cumsum(is_used) - 1).astype(np.int32)
        columns.update({column: new_id[columns[column]] for column in of})
    return [names[number] for number in np.flatnonzero(is_used).tolist()]
