"""The warnings about the votes themselves: missing, repeated, or cast by different judges."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from evenhand._core.errors import InputError
from evenhand._core.text import counted, listed, quoted
from evenhand.v1.results_pb2 import Warning  # noqa: A004
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis.dataset import Dataset
from evenhand_server.analysis.kin_by_name import families_by_name
from evenhand_server.analysis.warnings import judge_faults
from evenhand_server.analysis.warnings.fit_warnings import named
from evenhand_server.stats.model.structure import resting_on_self_battles
from evenhand_server.stats.model.voters import MOST_SHARE, MOST_VOTES
from evenhand_server.stats.solve.fit import Fitted

MOST_ABSTENTIONS = 0.10
# With a smaller share of a model's votes by other judges, nothing can check its family's verdict.
LEAST_BY_OTHERS = 0.1
# With fewer, the weights of the judges and the intervals themselves are too unsure.
FEWEST_LABELS, FEWEST_LABELS_A_MODEL = 50, 20


def low_coverage(data: Dataset, noun: str = "votes") -> Iterator[Warning]:
    if not data.votes.has_abstentions:
        return
    if names := named(data.models, data.coverage.abstention_share > MOST_ABSTENTIONS + 1e-12):
        message = (
            f"Over {MOST_ABSTENTIONS:.0%} of the {noun} on {listed(names)} are abstentions (they "
            "have no verdict), so the rest may not be typical. Find out why the judge or a model "
            "gave nothing, and run those prompts again."
        )
        yield Warning(code="LOW_COVERAGE", message=message, models=names)


def busy_voters(data: Dataset) -> Iterator[Warning]:
    capped, cast = data.votes, data.as_cast
    if capped.weight is cast.weight:
        return
    lost = (cast.weights() - capped.weights()) * cast.counted()
    names = named(data.models, cast.by_model(lost) > 0)
    message = (
        f"A few voters cast many of the votes on {listed(names)}. So that they cannot decide the "
        f"result, each voter counts for at most {MOST_VOTES} votes on a model, or "
        f"{MOST_SHARE:.0%} of that model's votes if that is more. If these voters are LLM judges "
        "and not people, put their names in the judge column."
    )
    yield Warning(code="BUSY_VOTERS", message=message, models=names)


def self_battles(data: Dataset, fitted: Fitted, controls: Sequence[str]) -> Iterator[Warning]:
    structure = fitted.objective.structure
    own = structure.pair_counts.with_itself
    if not (names := named(data.models, own > 0)):
        return
    terms = resting_on_self_battles(fitted.design, structure) if controls else []
    resting = list(dict.fromkeys(controls[term % len(controls)] for term in terms))
    message = (
        f"In {counted(round(float(own.sum())), 'vote')}, a model is compared with itself "
        f"({listed(names)}). Those votes say nothing of its strength, and count twice among its "
        "votes. "
    )
    if resting:
        message += (
            f"The {' and '.join(resting)} control was measured only on those votes. Add votes in "
            "which it varies between two different models."
        )
    else:
        message += "If the two sides are different versions, give each its own name."
    yield Warning(code="SELF_BATTLES", message=message, models=names, controls=resting)


def mixed_judges(data: Dataset) -> Iterator[Warning]:
    if "judge_fingerprint" not in data.columns or len(data.fingerprints) < 2:
        return
    if mixed := judge_faults.mixed_judges(data):
        votes = data.votes
        theirs = torch.isin(votes.judges(), votes.model_a.new_tensor(mixed)) & votes.counted()
        message = (
            f"The votes of {listed(data.judges[judge] for judge in mixed)} come from more than "
            "one set-up (model, parameters or rubric), so a gap between models may come from the "
            "change of set-up. Judge all the pairs again under one set-up."
        )
        names = named(data.models, votes.by_model(theirs) > 0)
        yield Warning(code="MIXED_JUDGE", message=message, models=names)


def judged_apart(data: Dataset, baseline: int) -> Iterator[Warning]:
    if len(data.judges) < 2 or data.judges_are_guessed:
        return
    if apart := judge_faults.judged_apart(data, baseline):
        names = [data.models[model] for model in apart]
        message = (
            f"The votes on {listed(names)} and on {quoted(data.models[baseline])} come from "
            "different judges, so a gap between the models may come from the judges. Have the "
            "same judges vote on both."
        )
        yield Warning(code="MIXED_JUDGE", message=message, models=names)


def judged_by_kin(task: FitTask, data: Dataset) -> Iterator[Warning]:
    """Warns of the models that hardly any judge of another family has seen."""
    votes = data.as_cast
    for family in families_by_name(task, data):
        weight = votes.weights() * votes.counted()
        by_kin_alone = votes.by_model(weight * ~family.votes) < LEAST_BY_OTHERS * votes.by_model(
            weight
        )
        if models := named(data.models, family.models & by_kin_alone):
            message = (
                f"By their names, {listed(models)} and the judge {listed(family.judges)} are of "
                "one family, and the baseline is not. Judges favour their own family, and that "
                "bias could not be removed. Add a judge of another family or, if the names "
                "mislead, give the true families with --families."
            )
            yield Warning(
                code="CONTROL_DROPPED", message=message, models=models, controls=["family"]
            )


def pooled_labels(data: Dataset) -> Iterator[Warning]:
    if len(data.judges) < 2:
        return
    if people := judge_faults.pooled_people(data):
        one_name = ", after giving all people's votes that one judge name" if people[1:] else ""
        message = (
            f"The votes of {listed(people)} seem to come from people. They are pooled with the "
            "other judges' votes, which can outweigh them. If people labelled a random draw of "
            f"the pairs, anchor the judges to them with --gold {people[0]}{one_name}. To count "
            "them as ordinary votes, give the gate --allow POOLED_LABELS."
        )
        yield Warning(code="POOLED_LABELS", message=message)


def repeated_votes(data: Dataset) -> Iterator[Warning]:
    if names := named(data.models, data.repeats > 1):
        message = (
            f"The same pair of answer lengths recurs in many votes on {listed(names)}, so the "
            "same answers were probably judged more than once, and the intervals are too narrow. "
            "Add a prompt_id column, so that votes on one prompt are not taken to be independent."
        )
        yield Warning(code="REPEATED_VOTES", message=message, models=names)


def check_has_labels(gold: str, labelled: Tensor) -> None:
    if not labelled.any():
        message = f"the gold judge {quoted(gold)} has no vote with an outcome; add its labels"
        raise InputError(message)


def few_labels_in_all(labels: int, models: Sequence[str]) -> Iterator[Warning]:
    if labels < FEWEST_LABELS:
        message = (
            f"With {counted(labels, 'label')}, too little is known of people's preferences, so "
            f"the judges cannot be corrected. Label at least {FEWEST_LABELS} pairs, drawn at "
            "random."
        )
        yield Warning(code="FEW_LABELS", message=message, models=models)


def few_labels(labels: int, models: Sequence[str], by_model: Tensor) -> Iterator[Warning]:
    yield from few_labels_in_all(labels, models)
    if labels >= FEWEST_LABELS and (names := named(models, by_model < FEWEST_LABELS_A_MODEL)):
        message = (
            f"Fewer than {FEWEST_LABELS_A_MODEL} of people's labels involve {listed(names)}, so a "
            "judge's bias for or against them may remain. Label more pairs, drawn at random."
        )
        yield Warning(code="FEW_LABELS", message=message, models=names)
