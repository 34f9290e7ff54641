"""Reads Inspect's logs: one JSON document, or an `.eval` zip file with an entry for each sample."""

import io
import json
from collections.abc import Iterable, Iterator, Sequence
from string import ascii_uppercase
from typing import Any
from zipfile import BadZipFile, ZipFile, ZipInfo

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._files import chats
from evenhand._files.records import Record
from evenhand._files.tools import archives, shared
from evenhand._files.tools.shared import Log, has, log

TOOL, UNIT = "Inspect", "sample"
# Inspect writes the first when a run ends, and the second when it starts.
_HEADERS = ("header.json", "_journal/start.json")
_ATTACHMENT = "attachment://"
# Correct, partly correct, incorrect and no answer, valued as Inspect values them.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "pass": 1.0, "no": 0.0, "false": 0.0, "fail": 0.0}


def recognises(value: Any) -> bool:
    """Whether a JSON value is a log, or the header of one."""
    return has(value, "version", "eval") and has(value["eval"], "task", "model", "run_id")


def read(name: str, values: Sequence[Any]) -> Log:
    """A JSON log, as one record for each sample and epoch."""
    document = shared.only_document(name, TOOL, values)
    with shared.reading(name, TOOL):
        return _log(name, document, document.get("samples") or [])


def open_archive(name: str, data: bytes) -> Log | None:
    """The log in a zip file, or None if it is not Inspect's.

    Raises `InputError`, with the reason LIMIT_EXCEEDED if it unpacks past `archives`' limits.
    """
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            # A sample that was run again is appended under the same name, and the last counts.
            entries = {entry.filename: entry for entry in archive.infolist()}
    except (BadZipFile, ValueError, NotImplementedError):
        if name.lower().endswith(".eval"):
            raise InputError(f"{name} is a damaged Inspect log; copy it again") from None
        return None
    header_entry = next((entries[path] for path in _HEADERS if path in entries), None)
    if header_entry is None:
        return None
    samples = [
        entry
        for path, entry in entries.items()
        if path.startswith("samples/") and not entry.is_dir()
    ]
    archives.check_sizes(name, [header_entry, *samples])

    def parsed(entry: ZipInfo) -> Any:
        with shared.reading(f"{name}, entry {quoted(entry.filename)}", TOOL):
            return json.loads(archives.unpack(name, data, entry))

    header = parsed(header_entry)
    return _log(name, header, map(parsed, samples)) if recognises(header) else None


def _log(name: str, header: Record, samples: Iterable[Any]) -> Log:
    records, errors = [], 0
    for place, sample in enumerate(samples, 1):
        with shared.reading(f"{name}, {UNIT} {place}", TOOL):
            records.append(_record(header["eval"], sample))
            errors += _failed(sample)
    if not records:
        raise InputError(f"{name} holds no samples; run Inspect again, without --no-log-samples")
    if (status := header.get("status", "started")) != "success":
        log.warning(
            "%s: the run did not finish (its status is %s), so samples may be missing; "
            "finish it with inspect eval-retry",
            name,
            quoted(status),
        )
    shared.warn_of_errors(name, errors, UNIT)
    shared.settle_metrics(name, records)
    return Log(TOOL, UNIT, records, list(range(1, len(records) + 1)))


def _failed(sample: Record) -> bool:
    return bool(sample.get("error") or sample.get("invalidation"))


def _record(run: Record, sample: Record) -> Record:
    prompt, target = _prompt(sample), sample.get("target") or ""
    replies = (sample.get("output") or {}).get("choices")
    messages = sample.get("messages") or []
    systems = [_text(sample, each["content"]) for each in messages if each["role"] == chats.SYSTEM]
    scores = dict(_scores(sample))
    return shared.present(
        # An id is only a position unless the data set gives one, so the content counts too.
        prompt_id=f"{run['task']}/{sample['id']}/{shared.digest(prompt, target)}",
        model=run["model"],
        prompt=prompt,
        answer=_text(sample, replies[0]["message"]["content"]) if replies else None,
        system="\n\n".join(systems) or None,
        reference=(target if isinstance(target, str) else "\n".join(target)) or None,
        category=shared.category_in(sample.get("metadata")) or run["task"],
        sample=sample.get("epoch", 1),
        metrics=dict.fromkeys(scores) if _failed(sample) else scores,
    )


def _prompt(sample: Record) -> str | list[Record]:
    """The data set's input and choices, which no model's solver has rewritten."""
    lettered = zip(ascii_uppercase, sample.get("choices") or [], strict=False)
    choices = "\n".join(f"{letter}) {choice}" for letter, choice in lettered)
    if isinstance(given := sample["input"], str):
        return f"{_text(sample, given)}\n\n{choices}".strip()
    chat = [{"role": each["role"], "content": _text(sample, each["content"])} for each in given]
    return [*chat, {"role": chats.USER, "content": choices}] if choices else chat


def _text(sample: Record, content: Any) -> str:
    """A message's text without its reasoning. Inspect keeps long texts among the attachments."""
    if not isinstance(content, str):
        return "\n".join(
            _text(sample, part["text"]) if part["type"] == "text" else chats.NOT_TEXT
            for part in content
            if part["type"] != "reasoning"
        )
    if content.startswith(_ATTACHMENT):
        return str(sample.get("attachments", {}).get(content.removeprefix(_ATTACHMENT), content))
    return content


def _scores(sample: Record) -> Iterator[tuple[str, Any]]:
    """Each metric's name and value. A scorer that gives several names them SCORER.KEY."""
    for scorer, score in (sample.get("scores") or {}).items():
        if isinstance(value := score.get("value"), dict):
            yield from ((f"{scorer}.{key}", _number(part)) for key, part in value.items())
        else:
            yield scorer, _number(value)


def _number(value: Any) -> Any:
    """The number that a text stands for, if any; else the value itself."""
    if not isinstance(value, str):
        return value
    try:
        return float(_GRADES.get(value, _WORDS.get(value.lower(), value)))
    except ValueError:
        return value
