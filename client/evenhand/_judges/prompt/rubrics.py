"""Checks the rubrics of a run."""

from collections.abc import Mapping

from evenhand._core.errors import InputError
from evenhand._core.tasks.criteria import MOST_CRITERIA
from evenhand._core.text import first_twins, listed, quoted
from evenhand._judges.prompt.template import RUBRIC, Rubric


def checked_rubrics(given: str | Mapping[str, str] | None) -> list[Rubric]:
    """From one text, from several by name, or from None for the default."""
    if not isinstance(given, Mapping):
        rubrics = [Rubric("", (RUBRIC if given is None else given).strip())]
    else:
        rubrics = [Rubric(name.strip(), text.strip()) for name, text in given.items()]
        names = [rubric.criterion for rubric in rubrics]
        if not 0 < len(names) <= MOST_CRITERIA:
            raise InputError(f"there are {len(names)} rubrics; give from 1 to {MOST_CRITERIA}")
        if not all(names) or first_twins(names) or len({*names}) < len(names):
            raise InputError(f"the rubrics are called {listed(names)}; give each its own name")
    for rubric in rubrics:
        if not rubric.text:
            which = f" {quoted(rubric.criterion)}" if rubric.criterion else ""
            raise InputError(f"the rubric{which} is empty; write what to judge by, or leave it out")
    if len({rubric.text for rubric in rubrics}) < len(rubrics):
        raise InputError("two rubrics have the same text; check which file each name was given")
    return rubrics
