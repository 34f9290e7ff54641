"""Finds the judges whose names show that they are of a model's family, where no table says."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from evenhand._core.text import name_key
from evenhand._core.votes.columns import LARGEST_PANEL
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.analysis.dataset import Dataset

# The words in each vendor's model names. A host's prefix, as in "openai/", says nothing.
_VENDORS = (
    r"(chat)?gpt(?![-_ ]?(j|neo|4all))|o[134](?![0-9])",
    "claude|sonnet|opus|haiku",
    "gemini|gemma",
    "(code)?llama",
    "mistral|mixtral|ministral|magistral|codestral",
    "qwen|qwq",
    "deepseek",
    "grok",
    "kimi",
    "(chat)?glm",
)
_PATTERNS = [re.compile(rf"(?<![a-z0-9])(?:{words})(?![a-z])") for words in _VENDORS]


class Family(NamedTuple):
    """A family's judges by name, and masks of its models and of the votes that its judges cast."""

    judges: list[str]
    models: Tensor
    votes: Tensor


def families_by_name(task: FitTask, data: Dataset) -> Iterator[Family]:
    """Each family that has both judges and models, but not the baseline.

    The task's `families` have the last word where they cover both a model and its judges.
    """
    is_panel = "judge" in data.columns and len(data.judges) <= LARGEST_PANEL
    # A judge that is named after its file may bear the name of the model under test.
    is_named = is_panel and not data.judges_are_guessed
    if not (is_named and task.baseline) or task.HasField("gold") or data.is_mechanical:
        return
    of_judges = [_families(judge) for judge in data.judges]
    wanted = {each for own in of_judges for each in own}
    of_models, given = [_families(model) for model in data.models], data.kin(task.families)
    for family in sorted((wanted - _families(task.baseline)) & set().union(*of_models)):
        judges = [n for n, own in enumerate(of_judges) if family in own]
        are_given = all(given.judge_names[n] for n in judges)
        models = [
            family in own and not (are_given and stated)
            for own, stated in zip(of_models, given.model_names, strict=True)
        ]
        if any(models):
            judge = data.columns["judge"]
            theirs = data.zero_mechanical(torch.isin(judge, judge.new_tensor(judges)))
            yield Family([data.judges[n] for n in judges], theirs.new_tensor(models), theirs)


def _families(name: str) -> set[str]:
    """The vendors that a name shows, or else the name itself: a model is its own kin."""
    if name.isdecimal():  # Judge 1 and model 1 only have the same place in their lists.
        return set()
    folded = name.casefold()
    return {each.pattern for each in _PATTERNS if each.search(folded)} or {name_key(name)}
