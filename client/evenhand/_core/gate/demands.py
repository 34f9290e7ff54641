"""Builds and checks what a gate demands, and lays one set of demands over another."""

from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

from evenhand._core.checks import check_choice
from evenhand._core.errors import InputError
from evenhand._core.gate.codes import WAIVABLE
from evenhand._core.gate.options import DEFAULT_BAR
from evenhand._core.text import as_list, quoted
from evenhand._core.wire.chunks import build
from evenhand.v1.results_pb2 import GateRules


def demands_of(options: Mapping[str, Any]) -> GateRules:
    """The checked message for some of the `GateOptions`, by name. None leaves one unset."""
    allow = as_list(options.get("allow") or ())
    demands = build(GateRules, **{**options, "allow": allow})
    check_demands(demands)
    return demands


def check_demands(demands: GateRules) -> None:
    """Refuses a bar or a code that makes no sense, and puts the codes in their usual form."""
    bars = {f"the bar for {quoted(name)}": bar for name, bar in demands.require.items()}
    bars |= {field.name: bar for field, bar in demands.ListFields() if isinstance(bar, float)}
    for name, bar in bars.items():
        if not 0 < bar < 1:
            raise InputError(f"{name} is {bar:g}; it must be a probability between 0 and 1")
    demands.allow[:] = sorted({code.strip().upper() for code in demands.allow})
    for code in demands.allow:
        check_choice("allow", code, WAIVABLE)


def overridden(standing: GateRules, given: GateRules) -> GateRules:
    """`standing`, with whatever `given` sets. A required criterion is never dropped that way."""
    merged = copy(standing)
    if given.allow:
        merged.ClearField("allow")
    merged.MergeFrom(given)
    return merged


def bar_of(demands: GateRules, criterion: str | None = None) -> float:
    if criterion is not None and criterion in demands.require:
        return demands.require[criterion]
    return demands.at_least or DEFAULT_BAR


def loosenings(standing: GateRules, used: GateRules, whose: str) -> Iterator[str]:
    """Each way in which `used` asks less than `standing`. `whose` is as in "the policy's"."""
    bars = {"at_least": (bar_of(standing), bar_of(used))}
    if standing.category_at_least or used.category_at_least:
        before, now = (each.category_at_least or bar_of(each) for each in (standing, used))
        bars["category_at_least"] = before, now
    for name in sorted(used.require):
        bars[f"the bar for {quoted(name)}"] = bar_of(standing, name), bar_of(used, name)
    for name, (before, now) in bars.items():
        if now < before:
            yield f"{name} is {now:g}, below {whose} {before:g}"
    for code in sorted({*used.allow} - {*standing.allow}):
        yield f"{code} is allowed, which is not among {whose} waivers"
    if standing.anytime and not used.anytime:
        yield f"anytime is off, against {whose} rule"
