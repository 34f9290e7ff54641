"""Reads the samples that lm-evaluation-harness writes with `--log_samples`.

A samples file has a line for each document and filter of one task. The task is named only by the
file's name, and the model only by the results file beside it and by the folder.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand._core.errors import InputError
from evenhand._core.text import listed, quoted
from evenhand._files.cells.chats import as_text
from evenhand._files.cells.table import Record
from evenhand._files.tools import shared
from evenhand._files.tools.shared import Grade, Log, has_keys, log

TOOL, UNIT = "lm-evaluation-harness", "line"
_FILE_NAME = re.compile(r"samples_(?P<task>.+)_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl(\.gz)?")
_SLASH_IN_FOLDER = "__"
_NO_FILTER = "none"
_SAMPLE_KEYS = ("doc_id", "doc", "arguments", "resps", "filtered_resps")
_NOT_METRICS = (*_SAMPLE_KEYS, "target", "filter", "doc_hash", "prompt_hash", "target_hash")
# The harness's own metrics, whose direction is known without the results file.
_HIGHER_IS_BETTER = ("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match")
# The harness declares it lower-is-better, but logs each sample's log-likelihood under this name.
_PERPLEXITY = "perplexity"
# With --predict_only, every sample gets the same dummy value under this name.
_BYPASS = "bypass"
# The harness computes its metrics, but for a few tasks whose names say that they ask a judge.
_JUDGE_NAME = re.compile("judge|grade[dr]|rubric|(?<![a-z])(llm|gpt)", re.IGNORECASE)
_ONE_CHOICE = re.compile(r"(?i:choice|option|ending|sol)_?(\d|[a-jA-J])|[A-J]")
_ALL_CHOICES = re.compile("choices|options|endings|answers|candidates", re.IGNORECASE)
_LABEL = re.compile("answer|label|gold|target|correct|solution", re.IGNORECASE)
_INDEX_KEYS = ("idx", "index", "doc_id", "__index_level_0__")


@dataclass(frozen=True)
class Run:
    """Facts about a run that its samples file lacks. `signs` is -1 where lower is better, or 1."""

    task: str
    model: str
    signs: dict[str, int]
    question_field: str | None = None
    documents: int = 0
    filters: Sequence[str] = ()


def recognises(value: Any) -> bool:
    """Whether a JSON value is a logged sample, or the results file that goes with them."""
    return has_keys(value, *_SAMPLE_KEYS) or has_keys(value, "results", "configs", "n-shot")


def read(name: str, values: Sequence[Any], lines: Sequence[int]) -> Log:
    """One record for each document, at its first line, with the metrics of all its filters."""
    if not has_keys(values[0], *_SAMPLE_KEYS):
        raise InputError(
            f"{name} holds only the totals of {TOOL}; give the samples_*.jsonl files instead, "
            "which --log_samples writes beside it"
        )
    run = _find_run(name)
    records: dict[int, Record] = {}
    grades: defaultdict[int, dict[str, Grade]] = defaultdict(dict)
    times_seen: Counter[int] = Counter()
    unsigned: set[str] = set()
    places, stored_ids = [], {}
    for line, sample in zip(lines, values, strict=True):
        with shared.format_errors(f"{name}, {UNIT} {line}", TOOL):
            number = sample["doc_id"]
            applied = _filter_name(run, sample, times_seen[number])
            own = _grades(run, sample, applied, unsigned)
            if number not in records:
                records[number] = _record(run, sample)
                stored_id = f"{run.task}/{number}/{shared.digest(sample['doc'])}"
                stored_ids[stored_id] = records[number]["prompt_id"]
                places.append(line)
        if grades[number].keys() & own.keys():
            remedy = "if the task has several filters, put its results file beside it"
            if run.documents or run.filters or "filter" in sample:
                remedy = "give each run its own file, as the harness wrote it"
            problem = f"document {quoted(number)} is scored a second time"
            raise InputError(f"{name}, {UNIT} {line}: {problem}; {remedy}")
        grades[number].update(own)
        times_seen[number] += 1
    if unsigned:
        shown = listed(sorted(unsigned))
        log.warning("%s: left out %s, as no results file says if higher is better", name, shown)
    if len(records) < run.documents:
        message = "%s holds %d of %d documents, so the run did not finish or the file is cut short"
        log.warning(message, name, len(records), run.documents)
    shared.number_repeats(records.values())
    settled = shared.numeric_grades(name, list(grades.values()))
    return Log(TOOL, UNIT, list(records.values()), places, settled, run.task, {}, stored_ids)


def _filter_name(run: Run, sample: Record, times_seen: int) -> str:
    """A sample's filter. Older versions name none, and repeat a document for each, in order."""
    if "filter" in sample or len(run.filters) < 2:
        return str(sample.get("filter", _NO_FILTER))
    return run.filters[times_seen % len(run.filters)]


def _find_run(name: str) -> Run:
    """Reads the run from the results file with the same time stamp, or the folder ORG__MODEL."""
    path = Path(name).absolute()
    if not (parts := _FILE_NAME.fullmatch(path.name)):
        raise InputError(
            f"{name} holds samples of {TOOL}, which name neither their task nor their model; "
            "give the file by its own name, samples_TASK_TIME.jsonl, beside its results file"
        )
    signs = dict.fromkeys((*_HIGHER_IS_BETTER, _PERPLEXITY), 1)
    # With --output_path NAME.json, the results file is NAME_TIME.json.
    beside = list(path.parent.glob(f"*_{parts['time']}.json"))
    if len(beside) == 1:
        return _read_results(beside[0], parts["task"])
    if not beside and _SLASH_IN_FOLDER in path.parent.name:
        return Run(parts["task"], path.parent.name.replace(_SLASH_IN_FOLDER, "/"), signs)
    raise InputError(
        f"{name} does not name its model; put its results_{parts['time']}.json beside it, "
        "and no other results file of that time"
    )


def _read_results(path: Path, task: str) -> Run:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}; check the file") from None
    with shared.format_errors(str(path), TOOL):
        results = json.loads(content)
        config, declared = results["configs"][task], results["higher_is_better"][task]
        signs = {key: 1 if up else -1 for key, up in declared.items() if isinstance(up, bool)}
        for entry in config.get("metric_list") or []:
            if entry.get("aggregation") == _PERPLEXITY:
                signs[entry["metric"]] = 1
        if not results["model_name"]:
            raise InputError(f"{path}: model_name is empty; fill it in")
        field = config.get("doc_to_text")
        return Run(
            task,
            results["model_name"],
            signs | {_PERPLEXITY: 1},
            field if isinstance(field, str) else None,
            results.get("n-samples", {}).get(task, {}).get("effective", 0),
            [entry["name"] for entry in config.get("filter_list") or []],
        )


def _record(run: Run, sample: Record) -> Record:
    document, response = sample["doc"], sample["resps"][0][0]
    # A task scored by likelihood has no written answer, and its target may be only an index.
    is_written = isinstance(response, str)
    return shared.without_none(
        prompt_id=f"{run.task}/{shared.digest(_question(document, sample['target']))}",
        model=run.model,
        # The text that was sent holds each model's chat template, so use the document instead.
        prompt=as_text(document.get(run.question_field, document)),
        answer=response if is_written else None,
        reference=as_text(sample["target"]) if is_written else None,
        category=run.task,
    )


def _question(document: Record, target: Any) -> Any:
    """What a document asks, independent of its position and of the order of its choices."""
    fields = {key: value for key, value in document.items() if key not in _INDEX_KEYS}
    keys = sorted(filter(_ONE_CHOICE.fullmatch, fields))
    choices = [fields[key] for key in keys]
    for key in filter(_ALL_CHOICES.fullmatch, fields):
        if isinstance(fields[key], list):
            keys, choices = [key], fields[key]
    place = shared.choice_number(target)
    if place is None and target in choices:
        place = choices.index(target)
    if place is None or place >= len(choices):
        return fields
    labels = [k for k in fields if _LABEL.search(k) and shared.choice_number(fields[k]) is not None]
    rest = {key: value for key, value in fields.items() if key not in (*keys, *labels)}
    return rest, sorted(map(as_text, choices)), choices[place]


def _grades(run: Run, sample: Record, applied: str, unsigned: set[str]) -> dict[str, Grade]:
    """A line's grades, as METRIC or METRIC,FILTER. Metrics with no sign go into `unsigned`."""
    suffix = "" if applied == _NO_FILTER else f",{applied}"
    grades = {}
    for metric in sample.get("metrics", [key for key in sample if key not in _NOT_METRICS]):
        value = sample[metric]
        is_number = isinstance(value, int | float)
        if is_number and metric not in run.signs:
            unsigned.add(metric)
        elif metric != _BYPASS:
            is_mechanical = not _JUDGE_NAME.search(f"{run.task} {metric}")
            is_assumed = is_mechanical and metric not in (*_HIGHER_IS_BETTER, _PERPLEXITY)
            signed = run.signs[metric] * value if is_number else value
            grades[metric + suffix] = Grade(
                signed, mechanical=is_mechanical, mechanical_assumed=is_assumed
            )
    return grades
