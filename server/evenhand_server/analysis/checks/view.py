"""The votes as a cross-check sees them: with a plain fit, and a quick way to fit them again."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from evenhand._core.gate.boundary import MOSTLY_HEAD_TO_HEAD
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis.checks.readings import Readings
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.stats.intervals.bounds import Intervals
from evenhand_server.stats.intervals.covariance import estimate_covariance
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.panel.balance import head_to_head
from evenhand_server.stats.panel.subsets import Cells, Tally, tally_of
from evenhand_server.stats.solve.fit import Fitted, refit
from evenhand_server.stats.tensors import ratio

# Up to these sizes, each refit gets a covariance of its own. Past them the controls are well
# measured, so an error changes only with the number of the model's votes.
MOST_VOTES, MOST_PARAMETERS = 200_000, 300
# The step, in log-odds, at which a refit stops: for small sets, and for large.
FINE, COARSE = 1e-6, 1e-3
# Without a covariance, a gap this wide in log-odds is taken to rest on one-sided votes.
ONE_SIDED_GAP = 6


@dataclass(frozen=True)
class View:
    """Votes, their controls' `terms` and `columns`, and a fit of them with no pin and no extras.

    `main_error` is each model's standard error against the baseline on the leaderboard.
    """

    task: FitTask
    data: Dataset
    terms: list[str]
    columns: Tensor
    fitted: Fitted
    per_judge: bool
    main_error: Tensor
    # Whether the leaderboard rests on a pin, which `fitted` does not.
    is_pinned: bool = False
    # With gold, people's labels.
    labels: Dataset | None = None

    @cached_property
    def baseline(self) -> int:
        return self.data.models.index(self.task.baseline)

    @cached_property
    def is_small(self) -> bool:
        return len(self.data.votes) <= MOST_VOTES and self.fitted.design.size <= MOST_PARAMETERS

    @cached_property
    def appearances(self) -> Tensor:
        return self.fitted.objective.structure.appearances

    @cached_property
    def direct_share(self) -> Tensor:
        """The share of each model's votes that are against the baseline."""
        return head_to_head(self.fitted.design.votes, self.baseline).share

    @property
    def is_indirect(self) -> Tensor:
        """A mask of the models that are compared with the baseline mostly through others."""
        return self.direct_share < MOSTLY_HEAD_TO_HEAD

    @cached_property
    def by_vote(self) -> Tally:
        return tally_of(self.fitted)

    @cached_property
    def on_baselines_prompts(self) -> tuple[Cells, Tally]:
        """The cells of the prompts that the baseline met, and their votes' part of `by_vote`."""
        votes = self.fitted.design.votes
        assert votes.prompt is not None
        has_baseline = (votes.model_a == self.baseline) | (votes.model_b == self.baseline)
        is_met = has_baseline.new_zeros(votes.num_prompts)
        is_met.index_fill_(0, votes.prompt[has_baseline].long(), True)
        rows = is_met.index_select(0, votes.prompt).nonzero()[:, 0]
        if len(rows) == len(votes):
            return Cells.of(votes), self.by_vote
        return Cells.of(votes.take(rows)), self.by_vote.take(rows)

    @cached_property
    def plain(self) -> Readings:
        """What `fitted` itself says. It applies to the models that are linked to the baseline."""
        found, is_one_sided = self._own
        # A Wald error says nothing there, but the leaderboard's comes from profile bounds.
        return replace(found, error=torch.where(is_one_sided, self.main_error, found.error))

    @property
    def is_one_sided(self) -> Tensor:
        """A mask of the models whose gap in `fitted` rests on the ridge."""
        return self._own[1]

    @cached_property
    def _own(self) -> tuple[Readings, Tensor]:
        return self._read(self.fitted)

    def refitted(
        self, votes: Votes | None = None, columns: Tensor | None = None, per_judge: bool = False
    ) -> Readings:
        """The readings of a fit with other votes or columns."""
        return self.readings_of(self.refit(votes, columns, per_judge))

    def refit(
        self, votes: Votes | None = None, columns: Tensor | None = None, per_judge: bool = False
    ) -> Fitted:
        """A fit with other votes or columns. Of the columns, those of the view come first."""
        return refit(
            self.fitted,
            self.data.votes if votes is None else votes,
            self.columns if columns is None else columns,
            per_judge=per_judge or self.per_judge,
            tolerance=FINE if self.is_small else COARSE,
            same_votes=votes is None or votes is self.data.votes,
        )

    def readings_of(self, fitted: Fitted) -> Readings:
        found, is_one_sided = self._read(fitted)
        # A model that wins every vote that is left has raised no doubt.
        return replace(found, applies=found.applies & ~(is_one_sided & (found.gap > 0)))

    def shifted(self, shift: Tensor, applies: Tensor) -> Readings:
        """The plain readings, moved by `shift` in log-odds."""
        plain = self.plain
        return replace(plain, applies=plain.applies & applies, gap=plain.gap + shift)

    def _read(self, fitted: Fitted) -> tuple[Readings, Tensor]:
        """A fit's readings, and a mask of the models whose votes are one-sided in it."""
        structure, baseline = fitted.objective.structure, self.baseline
        group, gap = structure.connections.group, fitted.utilities - fitted.utilities[baseline]
        linked = (group == group[baseline]) & fitted.rated & fitted.optimum.converged
        share = ratio(structure.appearances, self.appearances)
        if self.is_small and (covariance := estimate_covariance(fitted)):
            models = torch.arange(len(gap), device=gap.device)
            spread = Intervals(fitted, covariance).differences(models, models[baseline])
            found = Readings(linked, gap, spread.standard_error, spread.prompts, share)
            return found, spread.separated
        prompts = self.fitted.prompts_by_model.clamp(max=self.fitted.prompts_by_model[baseline])
        error = self.main_error / share.clamp(max=1).sqrt()
        return Readings(linked, gap, error, prompts, share), gap.abs() > ONE_SIDED_GAP
