"""Runs an `AuditTask`."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from evenhand._core.tasks.options import RIDGE, ArbitrateOptions
from evenhand._core.tasks.resolving import fill_defaults
from evenhand._core.tasks.rules import FLAG_ABOVE, audited_by_default, audits_judges
from evenhand._core.votes.columns import LARGEST_PANEL, as_count
from evenhand._core.votes.controls import CONTROLS
from evenhand._core.wire.chunks import Columns
from evenhand.v1.results_pb2 import Agreement, AuditSummary, JudgeAudit, RankChange
from evenhand.v1.tasks_pb2 import ArbitrateTask, AuditTask
from evenhand_server.analysis import messages
from evenhand_server.analysis.controls import control_columns
from evenhand_server.analysis.dataset import Dataset, Kin
from evenhand_server.analysis.panel.arbitration import settle
from evenhand_server.analysis.panel.voters import audit_voters
from evenhand_server.analysis.warnings import fit_warnings, vote_warnings
from evenhand_server.stats.intervals.bounds import Intervals
from evenhand_server.stats.intervals.covariance import estimate_covariance
from evenhand_server.stats.intervals.ranks import ranks
from evenhand_server.stats.model.controls import kinship
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.panel.arbitration import records
from evenhand_server.stats.panel.audit import Overlap, accuracy, agreement, jackknife, kappa
from evenhand_server.stats.panel.ballots import gather_ballots
from evenhand_server.stats.solve.fit import fit
from evenhand_server.stats.tensors import ratio


def run_audit(task: AuditTask, data: Dataset, monitor: Monitor) -> tuple[AuditSummary, Columns]:
    """Returns the audit's summary. An audit has no columns."""
    summary = AuditSummary(votes=data.vote_count, abstentions=data.abstention_count, settings=task)
    has_votes = len(data.as_cast) > 0
    if not has_votes or ("judge" in data.columns and audits_judges(task, len(data.judges))):
        _audit_judges(summary, data, monitor)
    if has_votes and ("voter" in data.columns or len(data.judges) > LARGEST_PANEL):
        # A taste for length is honest, whichever biases the judges are measured on.
        usual = audited_by_default(data.columns, knows_families=False)
        controls = list(dict.fromkeys([*usual, *task.controls.names]))
        summary.voter_audit.CopyFrom(audit_voters(data, controls, monitor))
    return summary, {}


def _audit_judges(summary: AuditSummary, data: Dataset, monitor: Monitor) -> None:
    monitor.report("gathering ballots")
    task = summary.settings
    kin = data.kin(task.families)
    gold = data.judges.index(task.gold) if task.HasField("gold") else None
    ballots = gather_ballots(data.votes, data.columns.get("order_known"))
    panel, panel_ballots = data, ballots
    if gold is not None:
        panel = data.take(data.votes.judges() != gold)
        panel_ballots = gather_ballots(panel.votes, panel.columns.get("order_known"))
    default_rule = ArbitrateTask()
    fill_defaults(default_rule, ArbitrateOptions)
    summary.panel_records.extend(settle(default_rule, panel, panel_ballots, kin)[1])
    summary.warnings.extend(fit_warnings.unknown_families(data, kin, task.gold))
    summary.warnings.extend(vote_warnings.mixed_judges(data))
    _add_effects(summary, panel, kin, monitor)

    members = [judge for judge in range(len(data.judges)) if judge != gold]
    consistency, whole_ranking = ballots.order_consistency(), _ranking(panel, monitor)
    for done, judge in enumerate(members):
        monitor.report("auditing judges", done / len(members))
        row = summary.judges.add(judge=data.judges[judge], family=kin.judge_names[judge])
        own = panel.votes.judges() == judge
        _add_own_figures(row, panel, own, consistency[judge])
        overlap = Overlap.of(ballots, judge)
        _add_margins(row, overlap, kin, judge, gold)
        confusions = overlap.confusions().cpu()
        summary.agreements.extend(
            _agreement(row.judge, data.judges[other], confusions[other])
            for other in members[done + 1 :]
            if confusions[other].any()
        )
        if gold is not None:
            _add_gold(row, overlap.confusions_by_prompt(gold))
        if len(members) > 1:
            without = _ranking(panel.take(~own), monitor)
            row.rank_changes.extend(_rank_changes(data.models, whole_ranking, without))
        else:
            row.absent["rank_changes"] = "it is the only judge"


def _add_effects(summary: AuditSummary, panel: Dataset, kin: Kin, monitor: Monitor) -> None:
    monitor.report("fitting")
    wanted: Sequence[str] = summary.settings.controls.names
    if not summary.settings.HasField("controls"):
        wanted = audited_by_default(panel.columns, knows_families=any(kin.judge_names))
    controls, columns = control_columns(panel, wanted, "tanh", kin)
    fitted = fit(panel.votes, columns, ridge=RIDGE, per_judge=True, monitor=monitor)
    if (covariance := estimate_covariance(fitted)) is None:
        if not fitted.optimum.converged:
            summary.warnings.append(fit_warnings.not_converged(None))
        return
    parameters = Intervals(fitted, covariance).parameters()
    effects, dropped = messages.effects(fitted, parameters, controls, panel.judges)
    summary.effects.extend(effects)
    # A judge with no kin among the models has no family effect, which is no cause for alarm.
    alarming = [t for t in dropped if t.reason != "constant" or t.control not in CONTROLS]
    summary.warnings.extend(fit_warnings.controls_dropped(alarming))


def _add_own_figures(row: JudgeAudit, panel: Dataset, own: Tensor, consistency: Tensor) -> None:
    votes = panel.votes.take(own.nonzero()[:, 0])
    weights = votes.weights()
    row.votes = as_count(float(weights.sum()))
    row.abstention_rate = float(ratio(weights[votes.outcome.isnan()].sum(), weights.sum()))
    totals = records(votes.model_a, votes.model_b, votes.outcome, weights, votes.num_models)
    row.records.extend(messages.record_rows(panel.models, totals))
    if consistency.isnan():
        row.absent["order_consistency"] = "it voted on no pair in both orders"
    else:
        row.order_consistency = float(consistency)


def _add_margins(row: JudgeAudit, overlap: Overlap, kin: Kin, judge: int, gold: int | None) -> None:
    ballots, family = overlap.ballots, kin.judge[judge]
    kin_side = kinship(kin.model[ballots.model_a], kin.model[ballots.model_b], family)
    others = torch.ones_like(kin.judge, dtype=torch.bool)
    others[judge] = False
    if gold is not None:
        others[gold] = False
    for field, peers, who in (
        ("favoritism_margin", others, "other judge"),
        ("margin_vs_other_families", others & (kin.judge != family), "judge of another family"),
    ):
        if margin := overlap.favoritism(kin_side, peers):
            getattr(row, field).CopyFrom(messages.estimates(margin)[0])
        elif not peers.any():
            row.absent[field] = f"there is no {who}"
        elif not row.family:
            row.absent[field] = "its family is unknown"
        elif not kin_side.any():
            row.absent[field] = "no pair compares a model of its family with one of another family"
        else:
            row.absent[field] = f"no {who} voted on the same pairs with a model of its family"
    row.flagged = row.favoritism_margin.estimate > FLAG_ABOVE + 1e-12


def _agreement(judge_a: str, judge_b: str, confusion: Tensor) -> Agreement:
    return Agreement(
        judge_a=judge_a,
        judge_b=judge_b,
        pairs=int(confusion.sum()),
        agreement=agreement(confusion),
        kappa=messages.known(kappa(confusion)),
    )


def _add_gold(row: JudgeAudit, by_prompt: Tensor) -> None:
    if not len(by_prompt):
        row.absent["gold_accuracy"] = row.absent["gold_kappa"] = (
            "it voted on none of the pairs that the gold judge labelled"
        )
        return
    for field, statistic, least, why in (
        ("gold_accuracy", accuracy, 0, "the gold judge has no winner in any pair that they share"),
        (
            "gold_kappa",
            kappa,
            -1,
            "it and the gold judge give one and the same verdict on every pair",
        ),
    ):
        found = jackknife(statistic, by_prompt, least)
        if found.estimate.isnan():
            row.absent[field] = why
        else:
            setattr(row, field, float(found.estimate))
            getattr(row, f"{field}_interval").CopyFrom(messages.estimates(found)[0])


def _ranking(data: Dataset, monitor: Monitor) -> list[tuple[int, int]]:
    """Each model's place, and the size of its group, under the default fit."""
    is_judged = data.length_difference is not None and not data.is_mechanical
    _, columns = control_columns(data, ["length"] if is_judged else [])
    fitted = fit(data.votes, columns, ridge=RIDGE, monitor=monitor)
    structure = fitted.objective.structure
    places = ranks(fitted.utilities, structure.connections.group)
    return list(zip(places.tolist(), structure.connections.sizes.tolist(), strict=True))


def _rank_changes(
    models: list[str], whole: list[tuple[int, int]], without: list[tuple[int, int]]
) -> Iterator[RankChange]:
    for model, (rank, rivals), (new_rank, new_rivals) in zip(models, whole, without, strict=True):
        if new_rivals != rivals:
            yield RankChange(model=model, rank=rank)
        elif new_rank != rank:
            yield RankChange(model=model, rank=rank, rank_without=new_rank)
