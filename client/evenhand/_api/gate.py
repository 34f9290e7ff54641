"""`gate`: from a result to a decision. The rules are in `_core/gate/`."""

from collections.abc import Iterable

from evenhand._api.decisions import Decision
from evenhand._api.results import FitResult
from evenhand._core.errors import InputError
from evenhand._core.gate.rules import Rules


def gate(
    result: FitResult,
    candidate: str | int,
    *,
    at_least: float = 0.5,
    allow: Iterable[str] = (),
    anytime: bool = False,
    by_category: bool = False,
    category_at_least: float | None = None,
) -> Decision:
    """Pass if the interval of the candidate's `vs_baseline` lies at or above `at_least`.

    Fail if it lies below. Anything else is inconclusive, and so is a fit with a warning that
    undermines the comparison, unless its code is in `allow`. `anytime` widens the interval so that
    the gate may be rerun as votes arrive. `by_category`, on a fit by category, also fails a
    candidate that is below `category_at_least` in any one; by default that is `at_least`.
    """
    if not (isinstance(result, FitResult) and result.summary.settings.HasField("baseline")):
        raise InputError("a gate needs a fit with a baseline; give Fit one")
    summary = result.summary
    rules = Rules.checked(
        str(candidate),
        summary.settings.baseline,
        at_least,
        allow,
        anytime,
        by_category,
        category_at_least,
    )
    if by_category and not summary.settings.by_category:
        raise InputError("a gate by category needs a fit by category; give Fit by_category=True")
    return Decision(rules.decide(summary))
