"""Writes the manual's tables of flags and policy keys from their declarations.

It fills in what follows the line MARK on each page. `--check` only compares.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from typer import Context
from typer.main import get_command

from evenhand._cli import app
from evenhand._cli.options import GatewayFlags, JobFlags, VoteFiles
from evenhand._cli.policy import PolicyFlags
from evenhand._core.gate.options import GateOptions
from evenhand._core.tasks.options import FitOptions, SelectionOptions
from evenhand._policy.files import TABLES, type_in_words

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
MARK = "<!-- The rest is written by scripts/reference.py. Edit the help text, and run it. -->\n"
# `gate` takes all of these. Each is listed once, and the commands that take it link to it.
GROUPS = {
    "Reading votes": {field.name for field in fields(VoteFiles)},
    "Fitting": {f.name for f in fields(FitOptions)} - {f.name for f in fields(SelectionOptions)},
    "Leaving votes out": {field.name for field in fields(SelectionOptions)},
    "A gate's rules": {field.name for field in fields(GateOptions)},
    "Choosing a policy file": {field.name for field in fields(PolicyFlags)},
    "Reaching a gateway": {field.name for field in fields(GatewayFlags)},
    "Running a job": {field.name for field in fields(JobFlags)},
}
# What help text leaves bare, and a page shows as code.
_CODE = re.compile(
    r"`[^`]+`|TOKEN\[\S+\]|\[families\]|<think>|'ckpt-\*'|(?<![\w-])--[a-z][\w-]*"
    r"|[\w.%-]+=[\w.,=%-]*\w|\b[A-Za-z]+_\w*"
)


def commands(command: Any, parent: Context | None = None) -> Iterator[Context]:
    """The command and all those under it, each in the context that prints its help."""
    context = Context(command, parent, info_name=command.name if parent else "evenhand")
    yield context
    for each in getattr(command, "commands", {}).values():
        yield from commands(each, context)


def as_markdown(text: str) -> str:
    return _CODE.sub(lambda found: f"`{found[0].strip('`')}`", " ".join(text.split()))


def flags_of(context: Context) -> dict[str, tuple[str, str]]:
    """By the name of each parameter, its flag and its meaning as --help prints them."""
    records = {each.name: each.get_help_record(context) for each in context.command.params}
    return {name: (f"`{flag}`", as_markdown(text)) for name, (flag, text) in records.items()}


def table(header: tuple[str, ...], rows: list[Any]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def commands_page(contexts: list[Context], of_gate: dict[str, tuple[str, str]]) -> Iterator[str]:
    groups = {
        title: [row for name, row in of_gate.items() if name in names]
        for title, names in GROUPS.items()
    }
    for context in contexts:
        rows = list(flags_of(context).values())
        shared = [title for title, group in groups.items() if {*group} <= {*rows}]
        yield f"## {context.command_path}"
        yield from map(as_markdown, context.command.help.split("\n\n"))
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        yield f"Usage: `{usage}`"
        if own := [row for row in rows if not any(row in groups[title] for title in shared)]:
            yield table(("Argument or flag", "Meaning"), own)
        if shared:
            anchors = (title.lower().replace("'", "").replace(" ", "-") for title in shared)
            links = (f"[{t.lower()}](#{a})" for t, a in zip(shared, anchors, strict=True))
            yield f"It also takes the shared flags for {', '.join(links)}."
    yield "## Shared flags"
    for title, group in groups.items():
        yield f"### {title}"
        yield table(("Argument or flag", "Meaning"), group)


def policy_page(of_gate: dict[str, tuple[str, str]]) -> Iterator[str]:
    for title, keys in TABLES.items():
        yield f"## Keys of `[{title}]`"
        rows = [
            (
                f"`{key}`",
                type_in_words(kind),
                re.sub(r" Repeat it for several\.", "", of_gate[key][1]),
            )
            for key, kind in keys.items()
        ]
        yield table(("Key", "Value", "Meaning"), rows)


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    contexts = list(commands(get_command(app)))
    of_gate = flags_of(next(each for each in contexts if each.command_path == "evenhand gate"))
    written = {
        FOLDER / "commands.md": commands_page(contexts, of_gate),
        FOLDER / "policy.md": policy_page(of_gate),
    }
    return {
        path: path.read_text().partition(MARK)[0] + MARK + "\n" + "\n\n".join(parts) + "\n"
        for path, parts in written.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path} is out of date; run `make stubs`")
