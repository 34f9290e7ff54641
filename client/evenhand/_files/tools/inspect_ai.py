"""Reads Inspect's logs: one JSON document, or an `.eval` zip file with an entry for each sample."""

import io
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._files.cells import chats
from evenhand._files.cells.table import Record
from evenhand._files.tools import archives, shared
from evenhand._files.tools.inspect_scores import Scoring
from evenhand._files.tools.shared import Log, has_keys, log

TOOL, UNIT = "Inspect", "sample"
# Inspect writes the first when a run ends, and the second when it starts.
_HEADERS = ("header.json", "_journal/start.json")
_REDUCTIONS = "reductions.json"
_ATTACHMENT = "attachment://"


class _Question(NamedTuple):
    """Digests of what a sample asks, and of the metadata and files that came with it."""

    sample_id: str
    asked: str
    setting: str


def recognises(value: Any) -> bool:
    """Whether a JSON value is a log, or the header of one."""
    return has_keys(value, "version", "eval") and has_keys(value["eval"], "task", "model", "run_id")


def read(name: str, values: Sequence[Any]) -> Log:
    """A JSON log, as one record for each sample and epoch."""
    document = shared.only_document(name, TOOL, values)
    with shared.format_errors(name, TOOL):
        return _build_log(name, document, document.get("samples") or [])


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
    files = (entry for entry in entries.values() if not entry.is_dir())
    samples = [entry for entry in files if entry.filename.startswith("samples/")]
    reductions = [entries[_REDUCTIONS]] if _REDUCTIONS in entries else []
    archives.check_sizes(name, [header_entry, *reductions, *samples])

    def parsed(entry: ZipInfo) -> Any:
        with shared.format_errors(f"{name}, entry {quoted(entry.filename)}", TOOL):
            return json.loads(archives.unpack(name, data, entry))

    header = parsed(header_entry)
    if not recognises(header):
        return None
    if reductions:
        header["reductions"] = parsed(*reductions)
    with shared.format_errors(name, TOOL):
        return _build_log(name, header, map(parsed, samples))


def _build_log(name: str, header: Record, samples: Iterable[Any]) -> Log:
    run, scoring = header["eval"], Scoring(name, header)
    records, questions, errors = [], [], []
    for place, sample in enumerate(samples, 1):
        with shared.format_errors(f"{name}, {UNIT} {place}", TOOL):
            records.append(_record(run, sample))
            questions.append(_question(sample))
            scoring.add(sample)
            if sample.get("error") and not sample.get("scores"):
                errors.append(sample["error"].get("message"))
    if not records:
        raise InputError(f"{name} holds no samples; run Inspect again, without --no-log-samples")
    if len(errors) == len(records):
        raise InputError(
            f"{name}: every sample failed, the first with {quoted(errors[0])}; mend that, and run "
            "Inspect again"
        )
    if (status := header.get("status", "started")) != "success":
        log.warning(
            "%s: the run did not finish (its status is %s), so samples may be missing; "
            "finish it with inspect eval-retry",
            name,
            quoted(status),
        )
    shared.warn_of_errors(name, len(errors), UNIT)
    stored_ids = {}
    for record, digest in zip(records, _question_digests(questions), strict=True):
        prompt_id = f"{run['task']}/{digest}"
        stored_ids[record["prompt_id"]] = prompt_id
        record["prompt_id"] = prompt_id
    shared.number_repeats(sorted(records, key=lambda record: record["sample"]))
    places = list(range(1, len(records) + 1))
    grades, reducers = scoring.finish()
    return Log(
        TOOL, UNIT, records, places, grades, run["task"], reducers, stored_ids, scoring.undirected
    )


def _record(run: Record, sample: Record) -> Record:
    """A sample's record, with the `prompt_id` of version 0.1. `_build_log` replaces that id."""
    prompt, target = _prompt(sample), sample.get("target") or ""
    replies = (sample.get("output") or {}).get("choices")
    messages = sample.get("messages") or []
    systems = [_text(sample, each["content"]) for each in messages if each["role"] == chats.SYSTEM]
    return shared.without_none(
        prompt_id=f"{run['task']}/{sample['id']}/{shared.digest(prompt, target)}",
        model=run["model"],
        prompt=prompt,
        answer=_text(sample, replies[0]["message"]["content"]) if replies else None,
        system="\n\n".join(systems) or None,
        reference=(target if isinstance(target, str) else "\n".join(target)) or None,
        category=shared.category_in(sample.get("metadata")) or run["task"],
        sample=sample.get("epoch", 1),
    )


def _question(sample: Record) -> _Question:
    """A sample's digests, which depend on neither its position nor the order of its choices."""
    choices, target = sample.get("choices") or [], sample.get("target") or ""
    by_letter = dict(zip(ascii_uppercase, choices, strict=False))
    targets = sorted(by_letter.get(t, t) for t in ([target] if isinstance(target, str) else target))
    given = sample["input"]
    chat = [{"role": chats.USER, "content": given}] if isinstance(given, str) else given
    turns = [(each["role"], _text(sample, each["content"]), _media(sample, each)) for each in chat]
    # A solver may write to the sample's metadata, but its first event has the data set's own.
    starts = (e["sample"] for e in sample.get("events") or [] if e.get("event") == "sample_init")
    original = next(starts, sample)
    setting = [original.get(key) or None for key in ("metadata", "files", "setup")]
    asked = shared.digest(turns, sorted(choices), targets)
    return _Question(str(sample["id"]), asked, shared.digest(setting))


def _question_digests(questions: Sequence[_Question]) -> list[str]:
    """A digest of each question. Samples that share a text are told apart by their settings."""
    settings: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for question in questions:
        settings[question.asked].setdefault(question.sample_id, question.setting)
    return [
        shared.digest(asked, settings[asked][sample_id]) if len(settings[asked]) > 1 else asked
        for sample_id, asked, _ in questions
    ]


def _prompt(sample: Record) -> str | list[Record]:
    """The data set's input and choices, as they were before any solver rewrote them."""
    lettered = zip(ascii_uppercase, sample.get("choices") or [], strict=False)
    choices = "\n".join(f"{letter}) {choice}" for letter, choice in lettered)
    if isinstance(given := sample["input"], str):
        return f"{_text(sample, given)}\n\n{choices}".strip()
    chat = [{"role": each["role"], "content": _text(sample, each["content"])} for each in given]
    return [*chat, {"role": chats.USER, "content": choices}] if choices else chat


def _media(sample: Record, message: Record) -> list[str]:
    """The images, sounds and documents in a message."""
    parts = [] if isinstance(message["content"], str) else message["content"]
    kinds = ("image", "audio", "video", "document")
    return [_text(sample, part[part["type"]]) for part in parts if part["type"] in kinds]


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
