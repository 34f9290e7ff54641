"""Recognises the logs of evaluation tools, and rewrites each as plain records.

A scored log has one record for each answer, with `prompt_id` and `model`, and with `prompt`,
`answer`, `system`, `reference`, `category` and `sample` where the log has them. Its grades are in a
parallel list. A prompt's id comes from what was asked, never from its position in the run.

Label Studio's records are pairwise votes instead; see `label_studio`.
"""

from collections.abc import Sequence
from typing import Any

from evenhand._files.tools import inspect_ai, label_studio, lm_eval, promptfoo
from evenhand._files.tools.inspect_ai import open_archive
from evenhand._files.tools.shared import Log

__all__ = ["Log", "find_log", "open_archive"]


def find_log(name: str, values: Sequence[Any], lines: Sequence[int] | None = None) -> Log | None:
    """The log in a JSON file, or None if none of the tools wrote it.

    `name` is the file's path, and `values` are its top-level JSON values. The first value decides
    the tool. `lines` has the line on which each value starts, by default 1, 2, 3 and so on. Raises
    `InputError` for a tool's file that is malformed or ambiguous.
    """
    if not values:
        return None
    first = values[0]
    if lm_eval.recognises(first):
        return lm_eval.read(name, values, lines or range(1, len(values) + 1))
    for tool in (promptfoo, inspect_ai, label_studio):
        if tool.recognises(first):
            log: Log = tool.read(name, values)
            return log
    return None
