"""The defaults and checks that involve several options, for each kind of task.

A check takes the kind's own message, and the names of the votes' columns.
"""

from collections.abc import Collection, Mapping
from typing import Any

from evenhand._core.checks import check_columns, check_range
from evenhand._core.errors import InputError
from evenhand._core.tasks.pins import inherit_settings
from evenhand._core.text import letters
from evenhand._core.votes.columns import (
    COLUMN_TYPES,
    LARGEST_PANEL,
    has_judged_lengths,
    has_lengths,
)
from evenhand._core.votes.controls import control, features_in, find_controls
from evenhand.v1.tasks_pb2 import ArbitrateTask, AuditTask, FitTask

# Fewer replicates cannot give a usable variance.
FEWEST_REPLICATES = 20
# The favouritism margin past which a judge is flagged.
FLAG_ABOVE = 0.10
# On average, at most this share of the voters that an audit lists are honest.
FALSE_DISCOVERY_RATE = 0.05
# A voter who picked a winner on fewer prompts is not tested.
FEWEST_VOTER_PROMPTS = 10


def default_fit(fit: FitTask, present: Collection[str]) -> None:
    """Fills in the defaults that depend on the votes or on another option."""
    if fit.HasField("pin"):
        # A set with no votes counts as having every column.
        inherit_settings(fit, has_judged_lengths(present) and present is not COLUMN_TYPES)
    if not fit.HasField("controls"):
        fit.controls.names.extend(["length"] if has_judged_lengths(present) else [])
    if fit.HasField("steps") and not fit.HasField("ridge"):
        fit.ridge = 0
    if fit.HasField("steps") and not fit.HasField("length_shape"):
        fit.length_shape = "linear"


def check_fit(fit: FitTask, present: Collection[str]) -> None:
    if "length" in fit.controls.names and fit.length_shape == "relative":
        check_columns("the relative length shape", ["length_a", "length_b"], present)
    if fit.HasField("steps") or fit.HasField("learning_rate"):
        _check_descent(fit, present)
    if fit.HasField("gold"):
        _check_anchoring(fit)
    check_controls(fit, present)
    if fit.order_unknown and "position" in fit.controls.names:
        raise InputError(
            "the position control needs the order in which answers were shown; leave out either "
            "that control or order_unknown"
        )
    if fit.bootstrap:
        check_range("bootstrap", fit.bootstrap, FEWEST_REPLICATES)
    if fit.HasField("exact") and not fit.HasField("baseline"):
        raise InputError("exact needs a baseline; name the model to compare it with")
    if fit.prompt_effects and not fit.HasField("baseline"):
        raise InputError("prompt_effects needs a baseline; name the model that every vote has")


def check_controls(task: FitTask | AuditTask, present: Collection[str]) -> None:
    """Checks that the votes support the controls, and normalises their spelling and order."""
    if not task.HasField("controls"):
        return
    names = task.controls.names
    # On the wire, a set with no votes has no features either.
    features = names if present is COLUMN_TYPES else features_in(present)
    names[:] = find_controls(names, features)
    if present is not COLUMN_TYPES:
        for name in names:
            check_columns(f"the {name} control", control(name).needs, present)
    if "length" in names and not has_lengths(present):
        check_columns("the length control", ["length_a", "length_b"], present)
    if "family" in names and not task.families:
        raise InputError("the family control needs families; give a table of names to families")


def check_audit(task: AuditTask, present: Collection[str]) -> None:
    if "judge" not in present and "voter" not in present:
        raise InputError("an audit needs judge or voter; add one of them to the votes")
    if task.families:
        check_columns("families", ["judge"], present)
    check_controls(task, present)


def audits_judges(task: AuditTask, judges: int) -> bool:
    """Whether an audit measures each of so many judges. A crowd is otherwise audited as voters."""
    return 0 < judges <= LARGEST_PANEL or task.HasField("gold") or bool(task.families)


def audited_by_default(columns: Mapping[str, Any], knows_families: bool) -> list[str]:
    """The built-in controls that an audit of these columns, as arrays or tensors, can measure."""
    possible = {
        "length": has_lengths(columns),
        "position": "order_known" not in columns or bool(columns["order_known"].any()),
        "family": knows_families,
    }
    return [name for name in possible if possible[name]]


def check_arbitration(task: ArbitrateTask, present: Collection[str]) -> None:
    if (task.rule == "learned") != task.HasField("gold"):
        raise InputError(
            "the rule 'learned' and the option gold go together; give both, or neither"
        )


def _check_anchoring(fit: FitTask) -> None:
    controls = {letters(name) for name in fit.controls.names}
    unsupported = {
        # A pair has no order and no one judge, and the labels already correct for both biases.
        "the position control": "position" in controls,
        "the family control": "family" in controls,
        "per_judge": fit.per_judge,
        "prompt_effects": fit.prompt_effects,
        "bootstrap": fit.bootstrap,
        "steps": fit.HasField("steps"),
    }
    if option := next(filter(unsupported.get, unsupported), None):
        raise InputError(f"a fit anchored to gold does not take {option}; leave one of them out")


def _check_descent(fit: FitTask, present: Collection[str]) -> None:
    if not (fit.HasField("steps") and fit.HasField("learning_rate")):
        raise InputError("steps and learning_rate go together; give both, or neither")
    unsupported = {
        "a control other than length": set(fit.controls.names) - {"length"},
        "a length shape other than linear": fit.length_shape != "linear",
        "per_judge": fit.per_judge,
        "prompt_effects": fit.prompt_effects,
        "ridge": fit.ridge,
        "bootstrap": fit.bootstrap,
        "a weight column": "weight" in present and present is not COLUMN_TYPES,
    }
    if option := next(filter(unsupported.get, unsupported), None):
        raise InputError(
            f"the reference descent does not take {option}; leave out steps and "
            "learning_rate to use the default solver"
        )
