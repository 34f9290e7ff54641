"""Runs an `ArbitrateTask`."""

import torch
from torch import Tensor

from evenhand._core.errors import InputError
from evenhand._core.votes.columns import NO_NAME, PROMPT_NAMES
from evenhand._core.wire.chunks import Columns
from evenhand.v1.results_pb2 import ArbitrationSummary, JudgeWeight, LearnedRule, Record
from evenhand.v1.tasks_pb2 import ArbitrateTask
from evenhand_server.analysis.dataset import Dataset, Kin
from evenhand_server.analysis.messages import known, record_rows
from evenhand_server.analysis.panel.verdict_votes import only_order, verdict_votes
from evenhand_server.analysis.warnings import fit_warnings, vote_warnings
from evenhand_server.analysis.warnings.judge_faults import mixed_judges
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.panel import calibration
from evenhand_server.stats.panel.arbitration import Verdicts, arbitrate, records
from evenhand_server.stats.panel.ballots import Ballots, gather_ballots


def run_arbitration(
    task: ArbitrateTask, data: Dataset, monitor: Monitor
) -> tuple[ArbitrationSummary, Columns]:
    monitor.report("gathering ballots")
    ballots = gather_ballots(data.votes, data.columns.get("order_known"))
    monitor.report("arbitrating")
    kin, weights, learned = data.kin(task.families), None, None
    if task.HasField("gold"):
        weights, learned = _learn(task, data, ballots, kin, monitor)
        ballots = ballots.without(data.judges.index(task.gold))
    verdicts, panel_records = settle(task, data, ballots, kin, weights)
    summary = ArbitrationSummary(
        votes=data.vote_count,
        abstentions=data.abstention_count,
        pairs=ballots.num_pairs,
        undecided=int(verdicts.outcome.isnan().sum()),
        recused_ballots=int(verdicts.recused.sum()),
        records=panel_records,
        warnings=fit_warnings.unknown_families(data, kin, task.gold) if task.families else (),
        models=data.models,
        judges=data.judges,
        categories=data.categories,
        settings=task,
        learned=learned,
    )
    if learned:
        summary.warnings.extend(vote_warnings.few_labels_in_all(learned.labels, data.models))
    summary.warnings.extend(vote_warnings.mixed_judges(data))
    monitor.check()
    as_votes = verdict_votes(data, ballots, verdicts.outcome)
    if (setups := _setups(data, ballots)) is not None:
        summary.judge_fingerprints.extend(setups[0])
        as_votes["judge_fingerprint"] = setups[1]
    tensors = {f"verdicts.{name}": column for name, column in as_votes.items()} | {
        "only_order": only_order(data, ballots),
        "total_a": verdicts.total_a,
        "total_b": verdicts.total_b,
        "total_tie": verdicts.total_tie,
        "ballot_pair": ballots.pair.int(),
        "ballot_judge": ballots.judge.int(),
        "ballot_outcome": ballots.outcome,
        "ballot_weight": verdicts.weight,
    }
    columns = {name: tensor.cpu().numpy() for name, tensor in tensors.items() if len(tensor)}
    if data.prompt_names is not None:
        columns[f"verdicts.{PROMPT_NAMES}"] = data.prompt_names
    return summary, columns


def settle(
    task: ArbitrateTask, data: Dataset, ballots: Ballots, kin: Kin, learned: Tensor | None = None
) -> tuple[Verdicts, list[Record]]:
    """Each pair's verdict and each model's record. `learned` has a weight for each judge."""
    conflicted = ballots.kinship(kin.model, kin.judge) != 0
    verdicts = arbitrate(ballots, conflicted, task.rule, task.recusal_weight, task.quorum, learned)
    once = torch.ones_like(verdicts.outcome)
    totals = records(ballots.model_a, ballots.model_b, verdicts.outcome, once, len(data.models))
    return verdicts, record_rows(data.models, totals)


def _learn(
    task: ArbitrateTask, data: Dataset, ballots: Ballots, kin: Kin, monitor: Monitor
) -> tuple[Tensor, LearnedRule]:
    """Learns the judges' weights from the gold labels, and reports their accuracy. Gold's is 0."""
    gold = data.judges.index(task.gold)
    recused = ballots.kinship(kin.model, kin.judge) != 0
    ballot_weight = torch.ones_like(ballots.outcome).masked_fill_(recused, task.recusal_weight)
    labels, leans = calibration.gold_and_leans(ballots, gold, ballot_weight)
    labelled = ~labels.isnan()
    vote_warnings.check_has_labels(task.gold, labelled)
    panel = ballots.without(gold)
    labelled &= torch.zeros_like(labelled).index_fill_(0, panel.pair[panel.cast], True)
    if not labelled.any():
        raise InputError(
            "no judge voted on any of the labelled pairs, so there is nothing to learn from; give "
            "labels and votes the same prompt_id and models' names"
        )
    y, leans = labels[labelled], leans[:, labelled]
    weights = calibration.judge_weights(leans, y, monitor)
    held_out = calibration.held_out_margins(leans, y, ballots.prompt[labelled], monitor)
    alone = calibration.agreement(calibration.gold_and_leans(ballots, gold)[1][:, labelled], y)

    names = [name for name in data.judges if name != task.gold]
    rows = [
        JudgeWeight(judge=name, weight=weight, accuracy=known(accuracy))
        for name, weight, accuracy in zip(names, weights.tolist(), alone.tolist(), strict=True)
    ]
    validated = known(calibration.agreement(held_out, y))
    rule = LearnedRule(labels=len(y), judges=rows, cross_validated_accuracy=validated)
    if scored := [row for row in rows if row.HasField("accuracy")]:
        best = max(scored, key=lambda row: row.accuracy)
        rule.best_judge, rule.best_judge_accuracy = best.judge, best.accuracy
    return torch.cat([weights[:gold], weights.new_zeros(1), weights[gold:]]), rule


def _setups(data: Dataset, ballots: Ballots) -> tuple[list[str], Tensor] | None:
    """If a judge had several set-ups, their names and each pair's id, so a later fit warns too."""
    if "judge_fingerprint" not in data.columns:
        return None
    if not (mixed := mixed_judges(data)):
        return None
    names = [NO_NAME, *(name for name in data.fingerprints if name != NO_NAME)]
    setup = data.columns["judge_fingerprint"]
    setup = setup.new_tensor([names.index(name) for name in data.fingerprints])[setup]
    theirs = (data.votes.judges() == mixed[0]) & data.votes.counted()
    by_pair = setup.new_zeros(ballots.num_pairs)
    return names, by_pair.scatter_reduce_(0, ballots.vote_pair, setup * theirs, "amax")
