"""`gate`: from a result to a decision. The rules are in `_core/gate/`."""

from collections.abc import Mapping

from evenhand._api.decisions import Decision
from evenhand._api.results import FitResult
from evenhand._core.errors import InputError
from evenhand._core.gate.demands import demands_of
from evenhand._core.gate.options import DEFAULT_BAR, Candidates, GateOptions, Waivers
from evenhand._core.gate.rules import Rules
from evenhand._core.text import as_list


def gate(
    result: FitResult,
    candidate: Candidates,
    *,
    best: bool = False,
    at_least: float = DEFAULT_BAR,
    require: Mapping[str, float] | None = None,
    allow: Waivers = (),
    anytime: bool = False,
    by_category: bool | None = None,
    category_at_least: float | None = None,
) -> Decision:
    """Decide whether a candidate may be released.

    It passes if the interval of its `vs_baseline` lies at or above `at_least`, and every
    cross-check that the votes allow agrees. It fails if the interval lies below. Anything else is
    inconclusive. With several criteria, it must pass on each.

    Args:
        result: A fit with a baseline.
        candidate: The model under test. Or several, or a pattern such as "ckpt-*": all must pass.
        best: Gates only the best of the candidates, and allows for its having been chosen.
        at_least: The bar for its chance of beating the baseline.
        require: The criteria that the votes must have, each with a bar in place of `at_least`.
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
    options = GateOptions(
        at_least=at_least,
        category_at_least=category_at_least,
        require=require,
        allow=allow,
        anytime=anytime,
    )
    baseline = result.summary.settings.baseline
    rules = Rules(as_list(candidate), baseline, demands_of(vars(options)), best, by_category)
    return Decision(rules.decide(result.summary))
