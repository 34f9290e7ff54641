"""Checks a task against its votes and fills in its defaults. Every default lives here."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches

from evenhand._errors import InputError
from evenhand._text import listed, quoted
from evenhand._vote_rules import COLUMN_TYPES, STYLE_COLUMNS, has_lengths
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import ArbitrateTask, AuditTask, FitTask, Task

CONTROLS = ("length", "style", "position", "family")
LENGTH_SHAPES = ("linear", "tanh", "relative")
RULES = ("plurality", "borda", "consistent")
RIDGE = 1e-4
FEWEST_REPLICATES = 20
# The favouritism margin past which a judge is flagged.
FLAG_ABOVE = 0.10


def resolve(task: Task, catalog: Catalog, present: Collection[str]) -> Task:
    """`present` names the set's columns. A set with no votes has every column it needs."""
    resolved = Task()
    resolved.CopyFrom(task)
    kind = task.WhichOneof("kind")
    if kind is None:
        raise InputError("task is missing; set one of fit, audit and arbitrate")
    _check_families(getattr(task, kind).families)
    if not catalog.vote_count:
        present = COLUMN_TYPES
    if kind == "fit":
        _resolve_fit(resolved.fit, catalog, present)
    elif kind == "audit":
        _resolve_audit(resolved.audit, catalog, present)
    else:
        resolve_arbitration(resolved.arbitrate)
        _need(present, "arbitration", "prompt_id")
    return resolved


def check_name(option: str, name: str, names: Sequence[str], of: str = "votes") -> None:
    if name not in names:
        close = get_close_matches(name, names, n=1)
        hint = (
            f"did you mean {quoted(close[0])}?" if close else f"they have {listed(names) or 'none'}"
        )
        raise InputError(f"{option} {quoted(name)} is not in the {of}; {hint}")


def check_choice(option: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{option} is {quoted(value)}; it must be one of {', '.join(choices)}")


def check_range(option: str, value: float, least: float, most: float = math.inf) -> None:
    if not (least <= value <= most and math.isfinite(value)):
        wanted = f"from {least:g} to {most:g}" if most < math.inf else f"{least:g} or more"
        raise InputError(f"{option} is {value:g}; it must be {wanted}")


def _need(present: Collection[str], purpose: str, *columns: str) -> None:
    if missing := [name for name in columns if name not in present]:
        raise InputError(f"{purpose} needs {', '.join(missing)}; add that to the votes")


def _check_model(option: str, name: str, catalog: Catalog) -> None:
    """Ids are not spelled out as names: a wrong one can claim billions of models."""
    if catalog.models:
        check_name(option, name, catalog.models)
    elif not re.fullmatch("0|[1-9][0-9]{0,9}", name) or int(name) >= catalog.num_models:
        wanted = f"it must be an id below {catalog.num_models}"
        raise InputError(f"{option} {quoted(name)} is not in the votes; {wanted}")


def _check_families(families: Mapping[str, str]) -> None:
    for pattern, family in families.items():
        if not pattern.strip() or not family.strip():
            raise InputError(f"families has an empty side in {quoted(pattern)} = {quoted(family)}")


def _resolve_fit(fit: FitTask, catalog: Catalog, present: Collection[str]) -> None:
    if not fit.HasField("controls"):
        fit.controls.names.extend(["length"] if has_lengths(present) else [])
    for control in fit.controls.names:
        check_choice("control", control, CONTROLS)
    fit.controls.names[:] = [control for control in CONTROLS if control in fit.controls.names]
    if not fit.HasField("length_shape"):
        fit.length_shape = "linear"
    check_choice("length_shape", fit.length_shape, LENGTH_SHAPES)
    if fit.HasField("baseline"):
        _check_model("baseline", fit.baseline, catalog)
    if fit.HasField("steps") or fit.HasField("learning_rate"):
        _check_descent(fit, present)
        fit.ridge = 0
    elif not fit.HasField("ridge"):
        fit.ridge = RIDGE
    check_range("ridge", fit.ridge, 0, 1e12)
    fit.bootstrap, fit.seed = fit.bootstrap, fit.seed  # So that the echo shows the zeros.
    if fit.bootstrap:
        check_range("bootstrap", fit.bootstrap, FEWEST_REPLICATES)
    _check_fit_columns(fit, present)


def _check_fit_columns(fit: FitTask, present: Collection[str]) -> None:
    controls = fit.controls.names
    if "length" in controls and fit.length_shape == "relative":
        _need(present, "the relative length shape", "length_a", "length_b")
    if "length" in controls and not has_lengths(present):
        _need(present, "the length control", "length_a", "length_b")
    if "style" in controls:
        _need(present, "the style control", *STYLE_COLUMNS)
    if "family" in controls:
        _need(present, "the family control", "judge")
        if not fit.families:
            raise InputError("the family control needs families; give a table of names to families")
    if fit.per_judge:
        _need(present, "per_judge", "judge")
    if fit.by_category:
        _need(present, "by_category", "category")
    if fit.prompt_effects:
        _need(present, "prompt_effects", "prompt_id")
        if not fit.HasField("baseline"):
            raise InputError("prompt_effects needs a baseline; name the model that every vote has")


def _check_descent(fit: FitTask, present: Collection[str]) -> None:
    check_range("steps", fit.steps, 0)
    check_range("learning_rate", fit.learning_rate, 0, 1e12)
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
    for option, used in unsupported.items():
        if used:
            raise InputError(
                f"the reference descent does not take {option}; leave out steps and "
                "learning_rate to use the default solver"
            )


def _resolve_audit(audit: AuditTask, catalog: Catalog, present: Collection[str]) -> None:
    _need(present, "an audit", "judge")
    if audit.HasField("gold"):
        check_name("the gold judge", audit.gold, catalog.judges)


def resolve_arbitration(task: ArbitrateTask) -> None:
    if not task.HasField("rule"):
        task.rule = "consistent"
    if not task.HasField("recusal_weight"):
        task.recusal_weight = 0.5
    if not task.HasField("quorum"):
        task.quorum = 1
    check_choice("rule", task.rule, RULES)
    check_range("recusal_weight", task.recusal_weight, 0, 1)
    check_range("quorum", task.quorum, 1)
