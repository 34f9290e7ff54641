"""Checks a job as it arrives, a batch at a time, before anything is stored or solved."""

from collections import Counter

from evenhand._errors import InputError
from evenhand._families import families_of
from evenhand._settings import check_range, resolve
from evenhand._text import quoted
from evenhand._vote_rules import (
    PROMPT_NAMES,
    STYLES,
    check_shape,
    check_values,
    model_names,
    row_from_zero,
)
from evenhand._wire import Columns
from evenhand.v1.jobs_pb2 import JobHeader
from evenhand.v1.tasks_pb2 import Task
from evenhand_server.limits import Limits


class Admission:
    def __init__(self, header: JobHeader, limits: Limits) -> None:
        _check_header(header, limits)
        self._header, self._limits = header, limits
        self._task: Task | None = None
        self._present: set[str] = set()
        self._rows = self._prompt_names = self._highest_prompt = 0
        self._some_order_known = False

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
            self._task = resolve(self._header.task, catalog, self._present)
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
        if "prompt_id" in columns:
            self._highest_prompt = max(self._highest_prompt, int(columns["prompt_id"].max()))
        if self._task.fit.prompt_effects:
            self._check_baseline_in_all(columns, first_row)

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
        task = self._task or resolve(self._header.task, catalog, ())
        if self._rows and "position" in task.fit.controls.names and not self._some_order_known:
            raise InputError(
                "the position control needs the order in which answers were shown, and these "
                "votes do not record it; leave position out of the controls"
            )
        return task

    def _check_baseline_in_all(self, columns: Columns, first_row: int) -> None:
        name = self._header.task.fit.baseline
        baseline = model_names(self._header.catalog).index(name)
        absent = (columns["model_a"] != baseline) & (columns["model_b"] != baseline)
        if absent.any():
            raise InputError(
                f"{row_from_zero(first_row + int(absent.argmax()))}: neither model_a nor model_b "
                f"is the baseline {quoted(name)}; prompt_effects needs it in every vote"
            )


def _check_header(header: JobHeader, limits: Limits) -> None:
    catalog, fit, kind = header.catalog, header.task.fit, header.task.WhichOneof("kind")
    families = getattr(header.task, kind).families if kind else {}
    if catalog.models and catalog.num_models not in (0, len(catalog.models)):
        raise InputError(
            f"num_models is {catalog.num_models}, but models has {len(catalog.models)}"
        )
    limits.check("max_votes", "the number of votes", catalog.vote_count)
    limits.check("max_models", "the number of models", len(catalog.models) or catalog.num_models)
    limits.check("max_judges", "the number of judges", len(catalog.judges))
    limits.check("max_labels", "the number of labels", len(header.labels))
    limits.check("max_family_patterns", "the number of family patterns", len(families))
    limits.check("max_steps", "steps", fit.steps)
    limits.check("max_replicates", "bootstrap", fit.bootstrap)
    if kind == "audit":
        limits.check("max_audit_judges", "the number of judges to audit", len(catalog.judges))
    if fit.by_category:
        limits.check("max_categories", "the number of categories", len(catalog.categories))
    if fit.per_judge:
        columns = sum(len(STYLES) if name == "style" else 1 for name in set(fit.controls.names))
        terms = len(catalog.judges) * max(columns, 1)
        limits.check("max_judge_terms", "the number of per-judge coefficients", terms)
    if header.HasField("time_limit_seconds"):
        check_range("time_limit_seconds", header.time_limit_seconds, 0.001)
        limits.check("job_seconds", "time_limit_seconds", header.time_limit_seconds)

    tables = {"models": catalog.models, "judges": catalog.judges, "categories": catalog.categories}
    texts = {
        **tables,
        "request_id": [header.request_id],
        "labels": [*header.labels, *header.labels.values()],
        "families": [*families, *families.values()],
        "the task": [fit.baseline, header.task.audit.gold],
    }
    for field, values in texts.items():
        longest = max(values, key=len, default="")
        limits.check("max_name_length", f"the length of {quoted(longest)} in {field}", len(longest))
    for field, names in tables.items():
        for name, count in Counter(names).items():
            if count > 1 or not name:
                raise InputError(f"{field} holds {quoted(name)}; names must be distinct, not empty")
    if families:
        families_of([*model_names(catalog), *catalog.judges], families)
