"""What a fit does unasked, if the votes call for it: remove kinship, and tell judges apart."""

from collections.abc import Iterator

from scipy.special import chdtrc
from torch import Tensor

from evenhand._core.text import listed
from evenhand._core.votes.columns import LARGEST_PANEL
from evenhand._core.votes.controls import find_controls
from evenhand.v1.results_pb2 import Warning  # noqa: A004
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis.controls import control_columns
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.warnings.fit_warnings import named
from evenhand_server.stats.intervals.bounds import Intervals
from evenhand_server.stats.intervals.covariance import estimate_covariance
from evenhand_server.stats.intervals.uncertainty import MOST_ALWAYS_DENSE
from evenhand_server.stats.model.design import MOST_UNSAMPLED_VOTES, SAMPLE_STRIDE
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.solve.fit import fit, prepare
from evenhand_server.stats.tensors import net_by_model, ratio

# A judge saw different models if this share of its votes would have to move to match the rest.
DIFFERENT_MODELS = 0.25
# How often judges with the same biases may be given their own.
FALSE_ALARM_RATE = 0.01


def uses_families(task: FitTask, data: Dataset) -> bool:
    """Whether the families that the task knows can say anything about these votes."""
    is_plain_fit = not (task.HasField("gold") or task.HasField("steps"))
    return bool(task.families) and "judge" in data.columns and is_plain_fit


def add_family_control(
    task: FitTask, data: Dataset, is_pinned: bool, monitor: Monitor
) -> Iterator[Warning]:
    """Adds the family control to `task` if known families allow it, or else warns of what stays."""
    if not uses_families(task, data) or "family" in task.controls.names or not len(data.votes):
        return
    names, votes = task.controls.names, data.votes
    controls = find_controls([*names, "family"], names)
    terms, columns = control_columns(data, controls, task.length_shape, data.kin(task.families))
    kinship = columns[terms.index("family")] * votes.counted()
    if not kinship.any():
        return
    problem = prepare(votes, columns, per_judge=task.per_judge, ridge=task.ridge, monitor=monitor)
    lost = {
        terms[term % len(terms)]
        for term, why in problem.objective.structure.dropped.items()
        if why == "confounded"
    }
    if not is_pinned and "family" not in lost:
        names[:] = controls
        return
    favoured = net_by_model(votes.model_a, votes.model_b, kinship, votes.num_models) > 0
    models = named(data.models, favoured)
    why = (
        "the pinned result has no family control"
        if is_pinned
        else "it cannot be told apart from the models' strength"
    )
    message = (
        f"A judge is of the same family as {listed(models)}, and may favour that family. That "
        f"bias was not removed, as {why}. "
        f"{'Fit without the pin' if is_pinned else 'Add a judge of another family'}."
    )
    if models:
        yield Warning(code="CONTROL_DROPPED", message=message, models=models, controls=["family"])


def judges_need_their_own(task: FitTask, data: Dataset, columns: Tensor, monitor: Monitor) -> bool:
    """Whether the judges saw different models, and differ in a bias.

    One coefficient for all would then apply one judge's taste to another's votes.
    """
    is_panel = 2 <= len(data.judges) <= LARGEST_PANEL and len(data.models) <= MOST_ALWAYS_DENSE
    if not (is_panel and len(columns) and len(data.votes) and _saw_different_models(data)):
        return False
    fitted = fit(data.votes, columns, ridge=task.ridge, per_judge=True, monitor=monitor)
    structure, covariance = fitted.objective.structure, estimate_covariance(fitted)
    if covariance is None or "confounded" in structure.dropped.values():
        return False
    found, models = Intervals(fitted, covariance, profile=False).parameters(), len(data.models)
    # Cochran's Q for each control: how far the judges' coefficients lie from their weighted mean.
    values, errors = (part[models:].view(len(data.judges), -1) for part in found[:2])
    precision = ratio(errors.new_ones(()), errors.square()).nan_to_num()
    mean = ratio((precision * values).sum(0), precision.sum(0))
    scatter, degrees = (precision * (values - mean).square()).sum(0), (precision > 0).sum(0) - 1
    chances = chdtrc(degrees.clamp(min=1).cpu().numpy(), scatter.cpu().numpy())
    return bool(chances.min() < FALSE_ALARM_RATE / len(columns))


def _saw_different_models(data: Dataset) -> bool:
    votes, judges, models = data.votes, len(data.judges), len(data.models)
    step = SAMPLE_STRIDE if len(votes) > MOST_UNSAMPLED_VOTES else 1
    first = votes.judges()[::step].long() * models
    as_a, as_b = (
        (first + side[::step]).bincount(minlength=judges * models)
        for side in (votes.model_a, votes.model_b)
    )
    table = (as_a + as_b).view(judges, models).double()
    table = table[table.sum(1) > 0]
    apart = table / table.sum(1, keepdim=True) - table.sum(0) / table.sum()
    return bool(apart.abs().sum(1).max() / 2 > DIFFERENT_MODELS)
