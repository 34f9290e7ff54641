"""Reads the votes of a Label Studio project with a Pairwise tag, exported as JSON.

A vote says "left" or "right": the first or the second name in the tag's `toName`. The export holds
neither that list nor the data keys behind it, and `answer1` may well be the second. So a model or
an answer is taken from the task's data only where its key says left or right.

A record has `outcome`, 1 for left, or with several Pairwise tags `outcomes` by the tag's name.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from evenhand._core.text import counted, letters, quoted
from evenhand._core.votes.vote_set import LABEL_STUDIO_FINGERPRINT
from evenhand._files.cells.table import Record
from evenhand._files.tools import shared
from evenhand._files.tools.shared import Log, has_keys, log

TOOL, UNIT = "Label Studio", "task"
# The tag has no tie: "none" is a choice that was taken back.
_OUTCOMES = {"left": 1.0, "right": 0.0, "none": None}
_SIDES = {"a": "left", "b": "right"}
_NOUNS = {"model": ("model",), "answer": ("answer", "response", "output", "text")}
_PROMPT_KEYS = ("prompt", "question", "instruction")


def recognises(value: Any) -> bool:
    """Whether a JSON value is a list of tasks with at least one pairwise vote."""
    is_tasks = isinstance(value, list) and value and has_keys(value[0], "id", "data", "annotations")
    return bool(is_tasks and _tags(value))


def read(name: str, values: Sequence[Any]) -> Log:
    """One record for each annotation, numbered by its task. One without a choice abstains."""
    tasks = shared.only_document(name, TOOL, values)
    tags = _tags(tasks)
    records, places = [], []
    for place, task in enumerate(tasks, 1):
        with shared.format_errors(f"{name}, {UNIT} {place}", TOOL):
            for annotation in task["annotations"]:
                records.append(_task_fields(task) | _annotation_fields(annotation, tags))
                places.append(place)
    if unopened := len(tasks) - len(set(places)):
        log.warning("%s: left out %s that nobody has annotated", name, counted(unopened, UNIT))
    return Log(TOOL, UNIT, records, places)


def _objects(parent: Any, key: str) -> list[Record]:
    """The objects in a list under this key, if the parent has such a list."""
    children = parent[key] if has_keys(parent, key) else None
    return [each for each in children if has_keys(each)] if isinstance(children, list) else []


def _choices(annotation: Record) -> Iterator[Record]:
    return (each for each in _objects(annotation, "result") if each.get("type") == "pairwise")


def _tags(tasks: Sequence[Any]) -> list[str]:
    """The names of the Pairwise tags that anyone has used."""
    annotations = (each for task in tasks for each in _objects(task, "annotations"))
    return sorted({str(vote.get("from_name")) for each in annotations for vote in _choices(each)})


def _task_fields(task: Record) -> Record:
    data = {letters(key): value for key, value in task["data"].items()}
    # Tasks that put one prompt to several pairs are not independent, so they share an id.
    prompt = next((data[key] for key in _PROMPT_KEYS if data.get(key)), None)
    own_id = shared.digest(prompt) if prompt else f"{task.get('project')}/{task['id']}"
    record = {"prompt_id": data.get("promptid", own_id), "data": task["data"]}
    for column, nouns in _NOUNS.items():
        sides = {}
        for ours, side in _SIDES.items():
            keys = [key for noun in nouns for key in (side + noun, noun + side)]
            sides[f"{column}_{ours}"] = [data[key] for key in keys if key in data]
        if all(len(found) == 1 for found in sides.values()):
            record |= {key: found[0] for key, found in sides.items()}
    return record


def _annotation_fields(annotation: Record, tags: Sequence[str]) -> Record:
    outcomes: Record = {}
    for vote in [] if annotation.get("was_cancelled") else _choices(annotation):
        tag, selected = vote["from_name"], vote["value"]["selected"]
        if selected not in _OUTCOMES:
            raise ValueError(f"selected is {quoted(selected)}, not left or right")
        if outcomes.setdefault(tag, _OUTCOMES[selected]) != _OUTCOMES[selected]:
            raise ValueError(f"one annotation has two choices for {quoted(tag)}")
    person = annotation["completed_by"]
    judge = person["id"] if isinstance(person, dict) else person
    record: Record = {"judge": "unknown" if judge is None else str(judge)}
    record["judge_fingerprint"] = LABEL_STUDIO_FINGERPRINT
    if "created_at" in annotation:
        record["created_at"] = annotation["created_at"]
    if len(tags) == 1:
        return record | {"outcome": outcomes.get(tags[0])}
    return record | {"outcomes": {tag: outcomes.get(tag) for tag in tags}}
