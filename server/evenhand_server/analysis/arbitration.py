"""Runs an `ArbitrateTask`."""

import torch
from torch import Tensor

from evenhand._core.columns import NO_NAME, PROMPT_NAMES
from evenhand._core.controls import FEATURE, STYLES
from evenhand._core.faults import mixed_judges
from evenhand._core.wire import Columns
from evenhand.v1.results_pb2 import ArbitrationSummary, Record
from evenhand.v1.tasks_pb2 import ArbitrateTask
from evenhand_server.analysis import cautions, vote_faults
from evenhand_server.analysis.dataset import Dataset, Kin
from evenhand_server.analysis.messages import record_rows
from evenhand_server.stats.arbitration import Verdicts, arbitrate, records
from evenhand_server.stats.ballots import Ballots, gather_ballots
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.tensors import sum_by


def run_arbitration(
    task: ArbitrateTask, data: Dataset, monitor: Monitor
) -> tuple[ArbitrationSummary, Columns]:
    monitor.report("gathering ballots")
    ballots = gather_ballots(data.votes, data.columns.get("order_known"))
    monitor.report("arbitrating")
    kin = data.kin(task.families)
    verdicts, panel_records = settle(task, data, ballots, kin)
    summary = ArbitrationSummary(
        votes=len(data.votes),
        abstentions=int(data.abstained.sum()),
        pairs=ballots.num_pairs,
        undecided=int(verdicts.outcome.isnan().sum()),
        recused_ballots=int(verdicts.recused.sum()),
        records=panel_records,
        warnings=cautions.unknown_families(data, kin) if task.families else (),
        models=data.models,
        judges=data.judges,
        categories=data.categories,
        settings=task,
    )
    summary.warnings.extend(vote_faults.mixed_judges(data))
    monitor.check()
    as_votes = _as_votes(data, ballots, verdicts)
    if (setups := _setups(data, ballots)) is not None:
        summary.judge_fingerprints.extend(setups[0])
        as_votes["judge_fingerprint"] = setups[1]
    tensors = {f"verdicts.{name}": column for name, column in as_votes.items()} | {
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
    task: ArbitrateTask, data: Dataset, ballots: Ballots, kin: Kin
) -> tuple[Verdicts, list[Record]]:
    conflicted = ballots.kinship(kin.model, kin.judge) != 0
    verdicts = arbitrate(ballots, conflicted, task.rule, task.recusal_weight, task.quorum)
    once = torch.ones_like(verdicts.outcome)
    totals = records(ballots.model_a, ballots.model_b, verdicts.outcome, once, len(data.models))
    return verdicts, record_rows(data.models, totals)


def _as_votes(data: Dataset, ballots: Ballots, verdicts: Verdicts) -> dict[str, Tensor]:
    """One row a pair. Its votes should agree on the answers; if not, no row order is favoured."""
    given, turned = data.columns, data.votes.model_a > data.votes.model_b
    sizes = torch.bincount(ballots.vote_pair, minlength=ballots.num_pairs)

    def mean(values: Tensor) -> Tensor:
        return (sum_by(ballots.vote_pair, values, ballots.num_pairs) / sizes).to(values.dtype)

    votes = {
        "model_a": ballots.model_a.int(),
        "model_b": ballots.model_b.int(),
        "outcome": verdicts.outcome,
        "order_known": torch.zeros_like(verdicts.outcome, dtype=torch.bool),
    }
    if data.prompts:
        votes["prompt_id"] = data.prompts[0][ballots.prompt].int()
    for a, b in ((f"{stem}_a", f"{stem}_b") for stem in ("length", *STYLES)):
        if a in given:
            votes[a] = mean(torch.where(turned, given[b], given[a]))
            votes[b] = mean(torch.where(turned, given[a], given[b]))
    for name, delta in given.items():
        if name.startswith(FEATURE) or (name == "length_difference" and "length_a" not in given):
            votes[name] = mean(torch.where(turned, -delta, delta))
    if "category" in given:
        votes["category"] = given["category"].new_zeros(ballots.num_pairs)
        votes["category"].scatter_reduce_(0, ballots.vote_pair, given["category"], "amax")
    return votes


def _setups(data: Dataset, ballots: Ballots) -> tuple[list[str], Tensor] | None:
    """Where a judge had several set-ups, their names and each pair's, so that a fit still warns."""
    if "judge_fingerprint" not in data.columns:
        return None
    if not (mixed := mixed_judges(data.judging_columns(), data.fingerprints)):
        return None
    names = [NO_NAME, *(name for name in data.fingerprints if name != NO_NAME)]
    setup = data.columns["judge_fingerprint"]
    setup = setup.new_tensor([names.index(name) for name in data.fingerprints])[setup]
    theirs = (data.votes.judges() == mixed[0]) & data.votes.counted()
    by_pair = setup.new_zeros(ballots.num_pairs)
    return names, by_pair.scatter_reduce_(0, ballots.vote_pair, setup * theirs, "amax")
