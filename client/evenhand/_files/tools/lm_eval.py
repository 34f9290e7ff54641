"""Reads the samples that lm-evaluation-harness writes with `--log_samples`.

A samples file has a line for each document and filter of one task. The task is named only by the
file's name, and the model only by the results file beside it and by the folder.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand._core.errors import InputError
from evenhand._core.text import listed, quoted
from evenhand._files.chats import as_text
from evenhand._files.records import Record
from evenhand._files.tools import shared
from evenhand._files.tools.shared import Log, has, log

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


@dataclass(frozen=True)
class Run:
    """What a samples file does not say of itself. `signs` is -1 where lower is better, else 1."""

    task: str
    model: str
    signs: dict[str, int]
    question_field: str | None = None
    documents: int = 0


def recognises(value: Any) -> bool:
    """Whether a JSON value is a logged sample, or the results file that goes with them."""
    return has(value, *_SAMPLE_KEYS) or has(value, "results", "configs", "n-shot")


def read(name: str, values: Sequence[Any], lines: Sequence[int]) -> Log:
    """One record for each document, at its first line, with the metrics of all its filters."""
    if not has(values[0], *_SAMPLE_KEYS):
        raise InputError(
            f"{name} holds only the totals of {TOOL}; give the samples_*.jsonl files instead, "
            "which --log_samples writes beside it"
        )
    run = _find_run(name)
    records: dict[str, Record] = {}
    places, undirected = [], set[str]()
    for line, sample in zip(lines, values, strict=True):
        with shared.reading(f"{name}, {UNIT} {line}", TOOL):
            record, metrics = _record(run, sample), _metrics(run, sample, undirected)
        if record["prompt_id"] not in records:
            places.append(line)
        gathered = records.setdefault(record["prompt_id"], record)["metrics"]
        if gathered.keys() & metrics.keys():
            raise InputError(
                f"{name}, {UNIT} {line}: document {quoted(sample['doc_id'])} is scored a second "
                "time; give each run its own file, as the harness wrote it"
            )
        gathered.update(metrics)
    if undirected:
        shown = listed(sorted(undirected))
        log.warning("%s: left out %s, as no results file says if higher is better", name, shown)
    if len(records) < run.documents:
        message = "%s holds %d of %d documents, so the run did not finish or the file is cut short"
        log.warning(message, name, len(records), run.documents)
    shared.settle_metrics(name, list(records.values()))
    return Log(TOOL, UNIT, list(records.values()), places)


def _find_run(name: str) -> Run:
    """From the results file of the same time or, failing that, from a folder ORG__MODEL."""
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
    with shared.reading(str(path), TOOL):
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
        )


def _record(run: Run, sample: Record) -> Record:
    document, response = sample["doc"], sample["resps"][0][0]
    # A task scored by likelihood has no written answer, and its target may be only an index.
    is_written = isinstance(response, str)
    return shared.present(
        prompt_id=f"{run.task}/{sample['doc_id']}/{shared.digest(document)}",
        model=run.model,
        # What was sent holds each model's own chat template, so the document stands for it.
        prompt=as_text(document.get(run.question_field, document)),
        answer=response if is_written else None,
        reference=as_text(sample["target"]) if is_written else None,
        category=run.task,
        metrics={},
    )


def _metrics(run: Run, sample: Record, undirected: set[str]) -> Record:
    """A line's metrics as METRIC or METRIC,FILTER. Adds to `undirected` those with no sign."""
    applied = sample.get("filter", _NO_FILTER)
    suffix = "" if applied == _NO_FILTER else f",{applied}"
    metrics = {}
    for metric in sample.get("metrics", [key for key in sample if key not in _NOT_METRICS]):
        value = sample[metric]
        if not isinstance(value, int | float):
            metrics[metric + suffix] = value
        elif metric in run.signs:
            metrics[metric + suffix] = run.signs[metric] * value
        else:
            undirected.add(metric)
    return metrics
