"""Runs an `ArbitrateTask`."""

import torch
from torch import Tensor

from evenhand._core.columns import PROMPT_NAMES
from evenhand._core.controls import FEATURE, STYLES
from evenhand._core.wire import Columns
from evenhand.v1.results_pb2 import ArbitrationSummary, Record
from evenhand.v1.tasks_pb2 import ArbitrateTask
from evenhand_server.analysis import cautions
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
    monitor.check()
    tensors = {f"verdicts.{n}": c for n, c in _as_votes(data, ballots, verdicts).items()} | {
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
