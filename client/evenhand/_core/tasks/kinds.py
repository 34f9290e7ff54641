"""The kinds of task, each declared once."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand._core.errors import InputError
from evenhand._core.tasks import rules as task_rules
from evenhand._core.tasks.options import ArbitrateOptions, AuditOptions, FitOptions
from evenhand._core.votes.columns import ANNOTATIONS, PROMPT_NAMES
from evenhand._core.votes.controls import FEATURE, STYLE_COLUMNS
from evenhand.v1.tasks_pb2 import Task

# Takes the kind's own message, and the names of the votes' columns.
Rule = Callable[[Any, Collection[str]], None]


@dataclass(frozen=True)
class Kind:
    # Its field in `Task`, and its result's field in `Summary`.
    name: str
    result: str
    # As in "arbitration needs prompt_id".
    title: str
    options: type
    # The columns that it cannot work without.
    needs: Sequence[str] = ()
    # The columns that are sent only when an option or a control needs them.
    on_demand: Sequence[str] = ()
    # `defaults` runs before each option's own default is filled in, and `check` runs last.
    defaults: Rule | None = None
    check: Rule | None = None


FIT = Kind(
    "fit",
    result="fit",
    title="a fit",
    options=FitOptions,
    on_demand=["category", *STYLE_COLUMNS, FEATURE, PROMPT_NAMES, "time"],
    defaults=task_rules.default_fit,
    check=task_rules.check_fit,
)
AUDIT = Kind(
    "audit",
    result="audit",
    title="an audit",
    options=AuditOptions,
    on_demand=[FEATURE, PROMPT_NAMES, "criterion", *ANNOTATIONS],
    check=task_rules.check_audit,
)
ARBITRATE = Kind(
    "arbitrate",
    result="arbitration",
    title="arbitration",
    options=ArbitrateOptions,
    needs=["prompt_id"],
    on_demand=["voter", "criterion"],
    check=task_rules.check_arbitration,
)
KINDS = {kind.name: kind for kind in (FIT, AUDIT, ARBITRATE)}


def kind_of(task: Task) -> tuple[Kind, Any]:
    """A task's kind, and the message inside it that holds its options."""
    kind = KINDS.get(task.WhichOneof("kind") or "")
    if kind is None:
        raise InputError(f"task is missing; set one of {', '.join(KINDS)}")
    return kind, getattr(task, kind.name)
