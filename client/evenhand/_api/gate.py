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
    by_category: bool | None = None,
    category_at_least: float | None = None,
) -> Decision:
    """Decide whether a candidate may be released.

    It passes if the interval of its `vs_baseline` lies at or above `at_least`, and every
    cross-check that the votes allow agrees. It fails if the interval lies below. Anything else is
    inconclusive.

    Args:
        result: A fit with a baseline.
        candidate: The model under test.
        at_least: The bar for its chance of beating the baseline.
        allow: The codes of objections to waive.
        anytime: Widens the intervals, so that the gate may be rerun as votes arrive.
        by_category: Whether one bad category fails it. By default it does, if the fit has any.
        category_at_least: The bar in each category. By default it is `at_least`.

    Returns:
        The decision, which is true only for a pass.

    Raises:
        InputError: The fit has no baseline or no such model, or an argument makes no sense.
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
    return Decision(rules.decide(summary))
