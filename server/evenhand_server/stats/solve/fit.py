"""Fits the Bradley-Terry model with controls, p = σ(u[a] − u[b] + β·x), to its optimum."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from torch import Tensor

from evenhand_server.stats.model.clusters import Clusters
from evenhand_server.stats.model.design import Design
from evenhand_server.stats.model.structure import find_structure
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.solve.newton import Optimum, minimise
from evenhand_server.stats.solve.objective import Objective
from evenhand_server.stats.solve.prompt_effects import PromptEffects
from evenhand_server.stats.solve.score_sums import Sums
from evenhand_server.stats.solve.short_cuts import by_counts, minimise_with_sums, warm_start
from evenhand_server.stats.tensors import counting_order


@dataclass(frozen=True)
class Fitted:
    """A problem and its solution, from which intervals and win rates are worked out.

    `rows` holds the index of each of the design's votes among those given, or is None if the design
    has them all in the given order. `clusters` is None where the votes have no prompts.
    `sums` are the sandwich's, if the fit's last pass has made them already.
    """

    objective: Objective
    optimum: Optimum
    rows: Tensor | None
    clusters: Clusters | None
    sums: Sums | None = field(default=None, kw_only=True)

    @property
    def design(self) -> Design:
        return self.objective.design

    @property
    def parameters(self) -> Tensor:
        """Centred utilities, then coefficients per unit of their columns."""
        return self.objective.natural(self.centred)

    @cached_property
    def centred(self) -> Tensor:
        """θ with provisional models left out of each group's centre, which they would drag far."""
        structure, theta = self.objective.structure, self.optimum.theta.clone()
        if structure.connections.has_provisional:
            theta[: self.design.num_models] -= structure.connections.settled_mean(self.utilities)
        return theta

    @property
    def utilities(self) -> Tensor:
        return self.optimum.theta[: self.design.num_models]

    @cached_property
    def rated(self) -> Tensor:
        """A mask of the models that have a utility worth showing."""
        return self.objective.structure.appearances > 0

    @cached_property
    def prompts_by_model(self) -> Tensor:
        """How many prompts each model was judged on. Without prompt ids, each vote is a prompt."""
        if self.clusters:
            return self.clusters.prompts_by_model()
        return self.objective.structure.appearances

    def in_design_order(self, values: Tensor) -> Tensor:
        """Take one value for each vote given, and return those of the design's votes."""
        return values if self.rows is None else values.index_select(0, self.rows)


def prepare(
    votes: Votes, columns: Tensor, *, per_judge: bool, ridge: float, monitor: Monitor
) -> Fitted:
    """Set up the problem without solving it: the result's parameters are all zero.

    It leaves out the votes that do not count, builds the design, and finds what the votes can
    identify. The arguments are those of `fit`.
    """
    design, rows = _design_of(votes, columns, per_judge, monitor)
    return _unsolved(Objective(design, find_structure(design), ridge), rows)


def _design_of(
    votes: Votes, columns: Tensor, per_judge: bool, monitor: Monitor
) -> tuple[Design, Tensor | None]:
    """The design of the votes that count, and its `Fitted.rows`."""
    rows = _rows_to_fit(votes, per_judge)
    if rows is not None:
        votes = votes.take(rows)
    return Design.of(votes, _columns_at(columns, rows), per_judge, monitor), rows


def _columns_at(columns: Tensor, rows: Tensor | None) -> Tensor:
    return columns if rows is None else columns.gather(1, rows.expand(len(columns), -1))


def _unsolved(objective: Objective, rows: Tensor | None) -> Fitted:
    design = objective.design
    clusters = None if design.votes.prompt is None else Clusters(design)
    return Fitted(objective, Optimum(design.zeros(design.size), 0, True), rows, clusters)


def fit(
    votes: Votes,
    columns: Tensor,
    *,
    ridge: float,
    per_judge: bool = False,
    prompt_effects_around: int | None = None,
    for_sandwich: bool = False,
    monitor: Monitor | None = None,
) -> Fitted:
    """Find the utilities and coefficients that minimise the penalised cross-entropy of `votes`.

    `columns` holds the controls, as (controls, votes). `ridge` weighs ½·|θ|² against the summed
    loss. `per_judge` gives each judge its own coefficients. `prompt_effects_around` is the id of a
    baseline whose utility may vary by prompt. `for_sandwich` says that one will follow, which can
    save it a pass over the votes.

    The estimates are the result's `parameters`, and `optimum.converged` says whether the optimum
    was reached. Raises `StoppedError` if `monitor` is stopped.
    """
    problem = prepare(
        votes, columns, per_judge=per_judge, ridge=ridge, monitor=monitor or Monitor()
    )
    objective = problem.objective
    if not len(problem.design.votes):
        return problem

    # `minimise(objective, zeros)` finds the same optimum. The short cuts only save time.
    compact = by_counts(objective)
    start, sums = warm_start(compact), None
    if for_sandwich and compact is objective and prompt_effects_around is None:
        optimum, sums = minimise_with_sums(objective, problem.clusters, start)
    else:
        optimum = minimise(compact, start)

    if prompt_effects_around is not None and problem.clusters:
        objective = PromptEffects.around(objective, problem.clusters, prompt_effects_around)
        optimum = minimise(objective, optimum.theta)
    if ridge == 0 and objective.structure.connections.never_lost:
        # No finite optimum exists, however flat the loss has become.
        optimum = replace(optimum, converged=False)
    optimum = Optimum(optimum.theta, optimum.iterations, optimum.converged)  # Frees the factor.
    return Fitted(objective, optimum, problem.rows, problem.clusters, sums=sums)


def refit(
    near: Fitted,
    votes: Votes,
    columns: Tensor,
    *,
    per_judge: bool,
    tolerance: float,
    same_votes: bool = False,
) -> Fitted:
    """As `fit`, starting from `near`, which is a fit of the same models on much the same votes.

    `same_votes` says that `near` is an unpinned fit of these very votes. Who met and beat whom is
    then not worked out again.
    """
    design, sections = near.design, votes.num_judges if per_judge else 1
    if same_votes and sections == design.num_sections:
        other, rows = design.with_columns(_columns_at(columns, near.rows)), near.rows
    else:
        other, rows = _design_of(votes, columns, per_judge, design.monitor)
    structure = find_structure(other, near.objective.structure if same_votes else None)
    problem = _unsolved(Objective(other, structure, near.objective.ridge), rows)
    if not len(problem.design.votes):
        return problem
    start, models = problem.optimum.theta, design.num_models
    start[:models] = near.utilities
    if problem.design.num_sections == design.num_sections or design.num_sections == 1:
        known = near.optimum.theta[models:].view(design.num_sections, design.num_controls)
        terms = start[models:].view(problem.design.num_sections, len(columns))
        terms[:, : design.num_controls] = known
    start *= problem.objective.structure.scale != 0
    optimum = minimise(by_counts(problem.objective), start, tolerance=tolerance)
    return replace(problem, optimum=optimum)


def _rows_to_fit(votes: Votes, per_judge: bool) -> Tensor | None:
    """The indices of the votes that count, sorted by judge if asked. None means all, as given."""
    if per_judge and votes.judge is not None:
        kept = votes.counted().nonzero()[:, 0]
        judge = votes.judge.index_select(0, kept).int()
        return kept.index_select(0, counting_order(judge, votes.num_judges))
    return None if votes.all_count else votes.counted().nonzero()[:, 0]
