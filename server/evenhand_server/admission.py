"""Checks a job as it arrives, a batch at a time, before anything is stored or solved."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from evenhand._core.checks import check_range
from evenhand._core.errors import InputError
from evenhand._core.tasks.criteria import each_criterion
from evenhand._core.tasks.kinds import AUDIT, kind_of
from evenhand._core.tasks.pins import pin_of
from evenhand._core.tasks.resolving import controls_in, families_in, options_set, resolve
from evenhand._core.tasks.rules import audits_judges
from evenhand._core.tasks.selection import EXCLUSIONS, selects
from evenhand._core.text import quoted
from evenhand._core.votes.columns import (
    ALL_MECHANICAL,
    NAME_TABLES,
    PROMPT_NAMES,
    check_shape,
    check_values,
    contents_of,
    model_count,
    model_id,
    model_names,
    row_from_zero,
    total_weight,
)
from evenhand._core.votes.controls import FEATURE, features_in, terms_of
from evenhand._core.votes.families import families_of
from evenhand._core.wire.chunks import Columns
from evenhand._core.wire.protocol import check_job_device
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.tasks_pb2 import Task
from evenhand_server.limits import Limits

# These need a matrix of models by models, as does any number of `steps`.
_DENSE_OPTIONS = ("bootstrap", "prompt_effects", "per_judge", "gold")


class Admission:
    """Give it the header, `add` each batch, then `finish`. Any step may raise an `InputError`."""

    def __init__(self, header: JobHeader, limits: Limits) -> None:
        check_header(header, limits)
        self._header, self._limits = header, limits
        self._task: Task | None = None
        self._present: set[str] = set()
        self._rows = self._prompt_names = self._highest_prompt = 0
        self._some_order_known, self._all_mechanical = False, True
        self.total_weight = 0.0
        # Each feature's distinct values, collected only until there are two, to find constants.
        self._feature_values: dict[str, set[float]] = {}

    def add(self, batch: Columns) -> None:
        catalog, first_row = self._header.catalog, self._rows
        self._prompt_names += len(batch.get(PROMPT_NAMES, ()))
        self._limits.check("max_votes", "the number of prompt names", self._prompt_names)
        columns = {name: column for name, column in batch.items() if name != PROMPT_NAMES}
        if not any(map(len, columns.values())):
            return
        check_shape(columns)
        if self._task is None:
            self._present = set(columns)
            self._task = resolve(self._header.task, catalog, contents_of(columns))
        elif changed := sorted(self._present ^ columns.keys()):
            raise InputError(
                f"{row_from_zero(first_row)}: {changed[0]} is in some batches and not in others; "
                "fill the same columns in all"
            )
        self._rows += len(columns["outcome"])
        if self._rows > catalog.vote_count:
            raise InputError(f"vote_count is {catalog.vote_count:,}, but more votes arrived")
        check_values(columns, catalog, lambda row: row_from_zero(first_row + row))
        self._some_order_known |= "order_known" not in columns or bool(columns["order_known"].any())
        self._all_mechanical &= ALL_MECHANICAL in contents_of(columns)
        self.total_weight += total_weight(columns)
        if "prompt_id" in columns:
            self._highest_prompt = max(self._highest_prompt, int(columns["prompt_id"].max()))
        for name in features_in(columns):
            if len(seen := self._feature_values.setdefault(name, set())) < 2:
                seen.update([columns[FEATURE + name].min(), columns[FEATURE + name].max()])
        # Where votes are left out, the fit checks those that are kept.
        if self._task.fit.prompt_effects and not selects(self._task.fit):
            check_baseline_in_all(self._task.fit.baseline, catalog, columns, first_row)

    def finish(self) -> Task:
        """The task with its defaults filled in."""
        catalog = self._header.catalog
        # A cancelled upload looks like a clean end of stream, so only the count can be trusted.
        if self._rows != catalog.vote_count:
            raise InputError(
                f"vote_count is {catalog.vote_count:,}, but the upload ended after {self._rows:,}"
            )
        if 0 < self._prompt_names <= self._highest_prompt:
            raise InputError(f"prompt_names has no entry for prompt_id {self._highest_prompt}")
        task = self._task
        # The first batch's defaults may not be those of the whole.
        if task is None or ("mechanical" in self._present and not self._all_mechanical):
            task = resolve(self._header.task, catalog, self._present)
        if self._rows:
            for name in controls_in(kind_of(task)[1]):
                self._check_control(name)
        return task

    def _check_control(self, name: str) -> None:
        """Refuses a control that cannot be measured from all the votes together."""
        if name == "position" and not self._some_order_known:
            raise InputError(
                "the position control needs the order in which answers were shown, and these "
                "votes do not record it; leave position out of the controls"
            )
        # One that is always zero is harmless, and the fit drops it with a warning.
        if len(values := self._feature_values.get(name, ())) == 1 and any(values):
            raise InputError(
                f"{name} is the constant {min(values):g}, so it cannot be told apart from being "
                "side A; give A's value minus B's in each vote, or leave it out of the controls"
            )


def check_baseline_in_all(
    name: str,
    catalog: Catalog,
    columns: Columns,
    first_row: int = 0,
    among: NDArray[np.bool_] | bool = True,
) -> None:
    baseline = model_id(catalog, name)
    absent = (columns["model_a"] != baseline) & (columns["model_b"] != baseline) & among
    if absent.any():
        raise InputError(
            f"{row_from_zero(first_row + int(absent.argmax()))}: neither model_a nor model_b "
            f"is the baseline {quoted(name)}; prompt_effects needs it in every vote"
        )


def check_header(header: JobHeader, limits: Limits) -> None:
    """Refuses a job that is past a limit, or that has an empty, repeated or ambiguous name."""
    catalog, fit = header.catalog, header.task.fit
    kind, settings = kind_of(header.task)
    families, controls = families_in(settings), set(controls_in(settings))
    options = options_set(settings, kind.options)
    values = {name: getattr(settings, name) for name in options}
    if catalog.models and catalog.num_models not in (0, len(catalog.models)):
        raise InputError(
            f"num_models is {catalog.num_models}, but models has {len(catalog.models)}"
        )
    limits.check("max_votes", "the number of votes", catalog.vote_count)
    count = model_count(catalog)
    limits.check("max_models", "the number of models", count)
    if kind is AUDIT:
        limits.check("max_dense_models", "the number of models in an audit", count)
    for name in ["steps"] if fit.HasField("steps") else filter(values.get, _DENSE_OPTIONS):
        limits.check("max_dense_models", f"with {name}, the number of models", count)
    if fit.HasField("pin"):
        pin = pin_of(fit)
        models = {*model_names(catalog), *pin.models}
        limits.check("max_dense_models", "the number of models, with those pinned,", len(models))
        limits.check("max_criteria", "the number of pinned criteria", len(pin.criteria))
        for part in each_criterion(pin):
            limits.check("max_categories", "the number of pinned categories", len(part.categories))
            limits.check("max_judge_terms", "the number of pinned coefficients", len(part.effects))
        if fit.per_judge or pin.settings.per_judge:
            limits.check("max_judge_terms", "the number of judges", len(catalog.judges))
    limits.check("max_judges", "the number of judges", len(catalog.judges))
    limits.check("max_judges", "the number of voters", len(catalog.voters))
    limits.check("max_criteria", "the number of criteria", len(catalog.criteria))
    if catalog.batch_rows and sum(catalog.batch_rows) != catalog.vote_count:
        raise InputError("batch_rows must add up to vote_count")
    limits.check("max_labels", "the number of labels", len(header.labels))
    limits.check("max_family_patterns", "the number of family patterns", len(families))
    limits.check("max_controls", "the number of controls", len(controls))
    for name, option in options.items():
        if option.limit:
            limits.check(option.limit, name, values[name])
    each_judge = kind is AUDIT and audits_judges(settings, len(catalog.judges))
    if each_judge:
        asked = "".join(f"with {name}, " for name in ("gold", "families") if name in values)
        what = f"{asked}the number of judges to audit"
        limits.check("max_audit_judges", what, len(catalog.judges))
    elif "gold" in values:
        limits.check("max_audit_judges", "the number of judges beside gold", len(catalog.judges))
    if fit.by_category:
        limits.check("max_categories", "the number of categories", len(catalog.categories))
    if fit.per_judge or each_judge:
        terms = len(catalog.judges) * max(len(terms_of(controls)), 1)
        limits.check("max_judge_terms", "the number of per-judge coefficients", terms)
    check_job_device(header.device or "auto")
    if header.HasField("time_limit_seconds"):
        check_range("time_limit_seconds", header.time_limit_seconds, 0.001)
        limits.check("job_seconds", "time_limit_seconds", header.time_limit_seconds)

    tables = {table: getattr(catalog, table) for table in ("models", *NAME_TABLES.values())}
    texts = {
        **tables,
        **{option: getattr(fit, option) for option in EXCLUSIONS},
        "request_id": [header.request_id],
        "labels": [*header.labels, *header.labels.values()],
        "families": [*families, *families.values()],
        "the task": [*controls, *(value for value in values.values() if isinstance(value, str))],
    }
    for field, entries in texts.items():
        longest = max(entries, key=len, default="")
        limits.check("max_name_length", f"the length of {quoted(longest)} in {field}", len(longest))
    for field, names in tables.items():
        for name, count in Counter(names).items():
            if count > 1 or not name:
                raise InputError(f"{field} holds {quoted(name)}; names must be distinct, not empty")
    if families:
        families_of([*model_names(catalog), *catalog.judges], families)  # Raises if ambiguous.
