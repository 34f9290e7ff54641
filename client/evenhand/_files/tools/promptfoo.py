"""Reads what `promptfoo eval -o results.json` writes.

promptfoo compares columns, each a provider with a prompt template, on tests. So a column is our
model, and a test's variables are our prompt.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._files.cells.chats import as_text
from evenhand._files.cells.table import Record
from evenhand._files.tools import shared
from evenhand._files.tools.promptfoo_grades import grades_of, has_failed
from evenhand._files.tools.shared import Log, has_keys, log

TOOL, UNIT = "promptfoo", "result"
OUTPUT_VERSION = 3
LONGEST_LABEL = 40
_STRIPPED = "[output stripped]"


def recognises(value: Any) -> bool:
    """Whether a JSON value is promptfoo's output, or a line of its JSON Lines output."""
    is_line = has_keys(value, "promptIdx", "testIdx", "testCase", "provider", "namedScores")
    summary = value["results"] if has_keys(value, "results") else None
    return is_line or has_keys(summary, "results", "stats", "version")


def read(name: str, values: Sequence[Any]) -> Log:
    """One record for each result: a column's answer to one run of a test."""
    if "results" not in values[0] or values[0]["results"]["version"] != OUTPUT_VERSION:
        raise InputError(
            f"{name} is not version {OUTPUT_VERSION} of promptfoo's JSON output; "
            "write that with promptfoo eval -o results.json"
        )
    summary = shared.only_document(name, TOOL, values)["results"]
    if not (results := summary["results"]):
        raise InputError(f"{name} holds no results; run promptfoo again")
    with shared.format_errors(name, TOOL):
        models = _model_names(name, summary["prompts"])
    records, grades, tests = [], [], []
    for place, result in enumerate(results, 1):
        with shared.format_errors(f"{name}, {UNIT} {place}", TOOL):
            records.append(_record(models[result["promptIdx"]], result))
            grades.append(grades_of(result))
            tests.append(int(result["testIdx"]))
    # With --repeat, promptfoo lists a test again under a new index.
    shared.number_repeats(records[n] for n in sorted(range(len(tests)), key=tests.__getitem__))
    if len(records) < len(models) * len(set(tests)):
        log.warning("%s: the run did not finish, or some tests skip a provider or prompt", name)
    shared.warn_of_errors(name, sum(map(has_failed, results)), UNIT)
    places = list(range(1, len(records) + 1))
    return Log(TOOL, UNIT, records, places, shared.numeric_grades(name, grades))


def _model_names(name: str, columns: Sequence[Record]) -> list[str]:
    """PROVIDER / PROMPT for each column, or the provider if all share one unlabelled prompt."""
    prompts = {(column["label"], column["raw"]) for column in columns}
    # A prompt without a label of its own is labelled with its template.
    is_unlabelled = columns[0]["raw"] in columns[0]["label"]
    if len(columns) > 1 and len(prompts) == 1 and is_unlabelled:
        models = [column["provider"] for column in columns]
    else:
        models = [f"{column['provider']} / {_short_label(column['label'])}" for column in columns]
    for model, count in Counter(models).items():
        if count > 1:
            raise InputError(
                f"{name}: {count} columns are called {quoted(model)}; "
                "give each provider and each prompt its own label, and run promptfoo again"
            )
    return models


def _short_label(label: str) -> str:
    """Shortens a label to one line. A changed label gets a digest, so that it stays unique."""
    line = " ".join(label.split())[:LONGEST_LABEL]
    return label if line == label else f"{line}... {shared.digest(label)[:8]}"


def _record(model: str, result: Record) -> Record:
    test = result["testCase"]
    variables = test.get("vars") or {}
    category = shared.category_in(test.get("metadata"))
    output = (result.get("response") or {}).get("output")
    return shared.without_none(
        prompt_id=shared.digest(variables, test.get("assert") or [], category),
        model=model,
        prompt=_prompt(variables),
        answer=None if output in (None, _STRIPPED) else as_text(output),
        category=category,
    )


def _prompt(variables: Record) -> str | None:
    """A test's only variable, or a line for each of several."""
    if len(variables) == 1:
        return as_text(*variables.values())
    return "\n".join(f"{key}: {as_text(variables[key])}" for key in sorted(variables)) or None
