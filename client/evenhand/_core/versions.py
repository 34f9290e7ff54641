"""Keeps a job away from any gateway or worker that would ignore a part of it.

Protobuf skips the fields that it does not know, so an older service would answer another question
than the one asked. A task that uses anything added since the first release therefore travels
inside a `VersionedTask`, which lists those additions. Later releases compare the list with what
they have. The first release sees no kind of task that it knows, and refuses.
"""

from collections.abc import Collection, Iterable
from functools import cache

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from evenhand._core.columns import COLUMN_TYPES
from evenhand._core.controls import CONTROLS
from evenhand._core.errors import ServiceError
from evenhand._core.kinds import KINDS, kind_of
from evenhand._core.options import declared
from evenhand._core.pins import pin_of
from evenhand._core.resolving import controls_in, given
from evenhand._core.text import listed
from evenhand.v1.tasks_pb2 import Task, VersionedTask

UPGRADE_NEEDED = "UPGRADE_NEEDED"
_OWN_CONTROLS = "control.own"
# Checks that a job needs when its votes have the fault in question.
CHECK_JUDGES, CHECK_WEIGHTS = "check.mixed_judge", "check.weighted_abstentions"
# A board keeps its results for good, so none may come from a worker that knows nothing of boards.
BOARDS = "boards"

# Never add to this: whatever is not here counts as an addition by itself.
_FIRST_RELEASE = frozenset(
    """
    fit fit.controls fit.per_judge fit.families fit.baseline fit.prompt_effects fit.ridge
    fit.bootstrap fit.seed fit.steps fit.learning_rate fit.by_category fit.length_shape
    fit.length_shape.tanh fit.length_shape.relative audit audit.families audit.gold
    arbitrate arbitrate.families arbitrate.recusal_weight arbitrate.quorum arbitrate.rule
    arbitrate.rule.plurality arbitrate.rule.borda
    control.length control.style control.position control.family
    column.model_a column.model_b column.outcome column.length_difference column.length_a
    column.length_b column.prompt_id column.judge column.category column.weight column.headers_a
    column.headers_b column.lists_a column.lists_b column.bold_a column.bold_b column.order_known
    """.split()  # noqa: SIM905
)
# How the first release's gateway, and its worker, refuse a `VersionedTask`.
FIRST_GATEWAYS_REFUSAL = "task is missing; set one of fit, audit and arbitrate"
FIRST_WORKERS_REFUSAL = "this worker is too old for the task; upgrade it"


def additions_used(task: Task, columns: Collection[str]) -> list[str]:
    """What the task and its columns use that the first release lacks."""
    kind, settings = kind_of(task)
    used = {kind.name, *(f"column.{name}" for name in columns if name in COLUMN_TYPES)}
    for name, option in given(settings, kind.options).items():
        if (value := getattr(settings, name)) != option.default:
            used.add(f"{kind.name}.{name}")
            if option.choices:
                used.add(f"{kind.name}.{name}.{value}")
    for name in controls_in(settings):
        used.add(f"control.{name}" if name in CONTROLS else _OWN_CONTROLS)
    return sorted(used - _FIRST_RELEASE)


@cache
def _offered() -> frozenset[str]:
    offered = {
        _OWN_CONTROLS,
        CHECK_JUDGES,
        CHECK_WEIGHTS,
        BOARDS,
        *(f"control.{name}" for name in CONTROLS),
    }
    offered.update(f"column.{name}" for name in COLUMN_TYPES)
    for kind in KINDS.values():
        offered.add(kind.name)
        for name, option in declared(kind.options).items():
            offered.add(f"{kind.name}.{name}")
            offered.update(f"{kind.name}.{name}.{choice}" for choice in option.choices)
    return frozenset(offered)


def wrapped(task: Task, columns: Collection[str], checks: Iterable[str] = ()) -> Task:
    """The task as it must travel: as it is, unless it uses an addition or needs `checks`."""
    needs = sorted({*additions_used(task, columns), *checks})
    return Task(versioned=VersionedTask(needs=needs, task=task)) if needs else task


def unwrapped(task: Task, receiver: str) -> Task:
    """The task itself, once it is clear that this `receiver` has all that the task uses."""
    if lacking := [need for need in task.versioned.needs if need not in _offered()]:
        raise upgrade_needed(receiver, lacking)
    check_all_known(task, receiver)
    inner = task.versioned.task if task.HasField("versioned") else task
    check_all_known(pin_of(inner.fit), receiver)
    return inner


def check_all_known(message: Message, receiver: str) -> None:
    """Refuse a message with a field from a later release, as a client of any make could send."""
    for field in UnknownFieldSet(message):  # type: ignore[attr-defined]
        name = f"field {field.field_number} of {message.DESCRIPTOR.name}"
        raise upgrade_needed(receiver, [name])
    for _, value in message.ListFields():
        if isinstance(value, Message):
            check_all_known(value, receiver)


def upgrade_needed(receiver: str, lacking: Iterable[str] = ()) -> ServiceError:
    what = listed(lacking) or "a newer option or column"
    message = f"the job uses {what}, which the {receiver} lacks; upgrade the service"
    return ServiceError(f"{message}, every gateway and worker of it", UPGRADE_NEEDED)
