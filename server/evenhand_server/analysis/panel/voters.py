"""The part of an audit that is about voters."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from evenhand._core.tasks.rules import FALSE_DISCOVERY_RATE, FEWEST_VOTER_PROMPTS
from evenhand._core.votes.columns import as_count
from evenhand.v1.results_pb2 import VoterAudit
from evenhand_server.analysis.controls import control_columns
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.stats.monitor import Monitor
from evenhand_server.stats.panel.voter_tests import REASONS, screen_voters
from evenhand_server.stats.tensors import renumber, sum_by


def audit_voters(data: Dataset, controls: Sequence[str], monitor: Monitor) -> VoterAudit:
    """Lists the voters who stand out. Each may have their own taste for each of the `controls`."""
    column = "voter" if "voter" in data.columns else "judge"
    names = data.voters if column == "voter" else data.judges
    voter = data.columns[column] if data.voter is None else data.voter
    # An unknown voter is −1, so 1 is added to every id.
    ids, place = renumber(voter.long() + 1)
    cast = sum_by(place, data.as_cast.weights(), len(ids))
    audit = VoterAudit(column=column, voters=int((ids > 0).sum()))
    if audit.voters < 2:
        return audit

    # People differ widely in how readily they call a tie, and a tie takes no side.
    has_winner = data.as_cast.counted() & (data.as_cast.outcome != 0.5)
    part = data.take(has_winner)
    if not len(part.as_cast):
        return audit
    tastes = [name for name in controls if name not in ("position", "family")]
    found = screen_voters(
        replace(part.as_cast, prompt=_prompts(part)),
        voter[has_winner],
        control_columns(part, tastes, "capped")[1],
        control_columns(part, ["position"])[1][0],
        part.columns.get("category"),
        FEWEST_VOTER_PROMPTS,
        monitor,
    )
    if found is None:
        return audit
    audit.tested = len(found.voter)
    listed = (found.q_value <= FALSE_DISCOVERY_RATE).nonzero()[:, 0]
    listed = listed[found.p_value[listed].argsort(stable=True)]
    figures = {name: values[listed].tolist() for name, values in vars(found).items()}
    votes = cast[torch.searchsorted(ids, found.voter[listed] + 1)].tolist()
    for n, number in enumerate(figures["voter"]):
        reason = REASONS[figures["reason"][n]]
        audit.listed.add(
            voter=names[number] if names else None,
            voter_id=None if names else number,
            votes=as_count(votes[n]),
            reason=reason,
            model=data.models[figures["model"][n]] if reason.endswith("_model") else None,
            prompts=round(figures["prompts"][n]),
            **{name: figures[name][n] for name in ("observed", "expected", "p_value", "q_value")},
        )
    return audit


def _prompts(data: Dataset) -> Tensor | None:
    """Each vote's prompt. Without ids, the same two models with the same lengths are a repeat."""
    votes = data.as_cast
    if votes.prompt is not None or "length_a" not in data.columns:
        return votes.prompt
    lengths = torch.cat([data.columns["length_a"], data.columns["length_b"]]).long()
    models = torch.cat([votes.model_a, votes.model_b])
    answers, answer = renumber(lengths * votes.num_models + models)
    low, high = answer.view(2, -1).aminmax(dim=0)
    return renumber(low * len(answers) + high)[1]
