"""Runs a fit with `gold`, and sets it beside what the judges alone and the people alone say."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from evenhand._core.errors import InputError
from evenhand._core.gate.boundary import RATING_CENTRE, RATING_PER_UTILITY
from evenhand._core.votes.columns import NO_NAME
from evenhand._core.votes.controls import JUDGES_TASTE
from evenhand.v1 import results_pb2 as pb
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis import messages
from evenhand_server.analysis.checks.run import add_readings
from evenhand_server.analysis.controls import control_columns
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.fit.gate_evidence import add_gate_evidence, view_of
from evenhand_server.analysis.fit.leaderboard import as_counts
from evenhand_server.analysis.fit.solution import Solution, baseline_in, lay_out, solve
from evenhand_server.analysis.pairs import pair_columns
from evenhand_server.analysis.warnings import vote_warnings
from evenhand_server.stats.intervals.bounds import SEPARATED, Intervals
from evenhand_server.stats.intervals.rates import win_rates
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.panel.anchoring import Anchored, anchor
from evenhand_server.stats.panel.ballots import gather_ballots
from evenhand_server.stats.panel.calibration import gold_and_leans
from evenhand_server.stats.solve.fit import Fitted
from evenhand_server.stats.tensors import renumber


def anchored_board(
    task: FitTask, data: Dataset, monitor: Monitor, among: int | None
) -> tuple[pb.FitSummary, Fitted]:
    """As any board, with `anchoring` filled in. A category may have no label; the whole may not."""
    if (weight := data.columns.get("weight")) is not None and (weight != weight[:1]).any():
        raise InputError(
            "a fit anchored to gold counts each pair once, so it does not take weights that "
            "differ; write each row as many times as its weight, in place of that column"
        )
    monitor.report("gathering ballots")
    gold = data.judges.index(task.gold)
    ballots = gather_ballots(data.votes, data.columns.get("order_known"))
    labels, leans = gold_and_leans(ballots, gold)
    labelled = ~labels.isnan()
    if among is None:
        vote_warnings.check_has_labels(task.gold, labelled)
    pairs = replace(data, columns=pair_columns(data, ballots, labels))

    monitor.report("anchoring")
    controls, columns = control_columns(pairs, task.controls.names, task.length_shape)
    found = anchor(pairs.votes, columns, leans, task.ridge, monitor)
    imputed = replace(pairs, columns=pairs.columns | {"outcome": found.fitted.design.votes.outcome})
    # A profile of the imputed outcomes would take no account of how few labels are behind them.
    intervals = (
        Intervals(found.fitted, found.covariance, profile=False) if found.covariance else None
    )
    solution = Solution(imputed, controls, columns, found.fitted, intervals)
    summary = lay_out(task, data, solution)

    is_gold = data.votes.judges() == gold
    judges = solve(task, data.take(~is_gold), monitor)
    _show_judges_votes_as_raw(summary, judges)
    if levels := add_gate_evidence(summary, solution, judges.data, among):
        view = replace(view_of(summary, solution, levels), labels=data.take(is_gold))
        add_readings(summary, summary.gate_evidence, levels, view, view_of(summary, judges, levels))
    people = solve(task, pairs.take(labelled), monitor)
    by_model = pairs.votes.by_model(labelled)
    rows = dict(
        zip(data.models, _rows(task, found, solution, judges, people, by_model), strict=True)
    )
    was_asked = torch.zeros_like(labelled).index_fill_(0, ballots.pair[ballots.judge == gold], True)
    for row, count in zip(rows.values(), pairs.votes.by_model(was_asked & ~labelled), strict=True):
        row.label_abstentions = int(count)
    worths = [row.label_worth for row in rows.values() if row.HasField("label_worth")]
    summary.anchoring.CopyFrom(
        pb.Anchoring(
            pairs=ballots.num_pairs,
            labels=int(labelled.sum()),
            label_worth=statistics.median(worths) if worths else None,
            models=[rows[row.model] for row in summary.leaderboard],
        )
    )
    summary.warnings.extend(
        vote_warnings.few_labels(summary.anchoring.labels, data.models, by_model)
    )
    summary.warnings.extend(vote_warnings.low_coverage(data.take(is_gold), "labels"))
    return summary, found.fitted


def _show_judges_votes_as_raw(summary: pb.FitSummary, judges: Solution) -> None:
    """The anchored fit is of predicted labels, which nobody cast, so its raw rates are no use."""
    models = judges.data.models
    raw = dict(zip(models, win_rates(judges.fitted, None).raw.tolist(), strict=True))
    for row in summary.leaderboard:
        if row.rank:
            row.adjustments.add(control=JUDGES_TASTE, change=row.raw_win_rate - raw[row.model])
        row.raw_win_rate = raw[row.model]


def _rows(
    task: FitTask,
    found: Anchored,
    anchored: Solution,
    judges: Solution,
    people: Solution,
    labels: Tensor,
) -> Iterator[pb.AnchoredModel]:
    """One for each model, in the order of their ids."""
    baseline = baseline_in(task, anchored)
    (of_both, error), (of_judges, _), (of_people, people_error) = (
        _figures(solution, baseline) for solution in (anchored, judges, people)
    )
    # Where the labels alone are all one way, their error says nothing of what a label is worth.
    worth = torch.where(people_error.square() < SEPARATED, people_error / error, torch.nan).square()
    share = torch.full_like(worth, torch.nan)
    if found.from_labels is not None and found.from_votes is not None:
        from_labels, from_votes = (
            _variances(m, len(worth), baseline) for m in (found.from_labels, found.from_votes)
        )
        share = from_labels / (from_labels + from_votes)
    prompts = people.fitted.prompts_by_model
    judged = as_counts(judges.fitted.objective.structure.appearances).tolist()
    for m, model in enumerate(anchored.data.models):
        yield pb.AnchoredModel(
            model=model,
            judges=of_judges[m],
            people=of_people[m],
            anchored=of_both[m],
            labels=int(labels[m]),
            judged_votes=judged[m],
            labelled_prompts=int(prompts[m]),
            label_worth=None if m == baseline else messages.known(worth[m]),
            label_share=None if m == baseline else messages.known(share[m]),
        )


def _figures(solution: Solution, baseline: int | None) -> tuple[list[pb.Estimate | None], Tensor]:
    """Each model's `vs_baseline` or else its rating, and the standard error of that in log-odds.

    They are None and NaN for a model that these votes cannot set beside the rest.
    """
    structure, models = solution.fitted.objective.structure, len(solution.data.models)
    if solution.intervals is None:
        return [None] * models, torch.full_like(structure.appearances, torch.nan)
    group = structure.connections.group
    if baseline is None:
        gap = solution.intervals.parameters()
        # Centred on fewer models, a rating would be on another scale.
        figure = gap.affine(RATING_PER_UTILITY, RATING_CENTRE)
        comparable = (group == 0).all().expand(models)
    else:
        (gap, figure), comparable = solution.intervals.against(baseline), group == group[baseline]
    estimates = zip(messages.estimates(figure), comparable.tolist(), strict=False)
    error = torch.where(comparable, gap.standard_error[:models], torch.nan)
    return [estimate if is_known else None for estimate, is_known in estimates], error


def _variances(covariance: Tensor, models: int, baseline: int | None) -> Tensor:
    own = covariance.diagonal()[:models]
    return own if baseline is None else own + own[baseline] - 2 * covariance[baseline, :models]


def with_labels_in_categories(data: Dataset, gold: str) -> Dataset:
    """A label with no category takes its prompt's, as a file of labels seldom has that column."""
    if NO_NAME not in data.categories or data.prompts is None:
        return data
    category, (prompts, prompt) = data.columns["category"], data.prompts
    is_blank = category == data.categories.index(NO_NAME)
    by_prompt = category.new_full((len(prompts),), -1)
    by_prompt.scatter_reduce_(0, prompt, category.masked_fill(is_blank, -1), "amax")
    takes = is_blank & (data.votes.judges() == data.judges.index(gold)) & (by_prompt[prompt] >= 0)
    used, category = renumber(torch.where(takes, by_prompt[prompt], category))
    names = [data.categories[number] for number in used.tolist()]
    return replace(data, columns=data.columns | {"category": category.int()}, categories=names)
