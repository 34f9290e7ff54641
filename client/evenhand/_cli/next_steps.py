"""The commands that follow from a gate's decision, on the same files and with the same flags."""

from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from evenhand._core.gate.boundary import MOST_PROMPTS
from evenhand._core.gate.verdict import INCONCLUSIVE
from evenhand._core.tasks.windows import EDGES
from evenhand._core.text import as_list
from evenhand._render.tables.commands import Command, Commands
from evenhand._render.tables.decisions import has_losses_to_read
from evenhand.v1.results_pb2 import GateDecision

# Secrets and labels are never shown, and the rest belong to one run.
_NOT_REPEATED = {"files", "token", "label", "request_id", "style", "report"}
_FOLDERS_LEFT_OUT = (
    "Some file names here are shown without their folders; add those before you run this."
)


def next_steps(
    context: Any, decision: GateDecision, options: Mapping[str, Any], has_prompts: bool
) -> Commands:
    """`context` is that of `evenhand gate`, and `options` its flags laid over its policy."""
    files = [f"./{file}" if file.startswith("-") else file for file in context.params["files"]]
    # What came from standard input or a pipe cannot be read a second time.
    if not all(Path(file).exists() or Path(_split(file)[1]).exists() for file in files) or any(
        Path(file).is_fifo() for file in files
    ):
        return Commands([])

    def command(name: str, *flags: str, without: tuple[str, ...] = ()) -> list[str]:
        return ["evenhand", name, *files, *_given_flags(context, name, without), *flags]

    steps = []
    if decision.explanation and decision.decision != "pass":
        flags = *_flag("--baseline", decision.baseline), *_window_flags(decision)
        words = command("fit", *flags, without=("baseline", *EDGES))
        steps.append(Command("To see what each model gained or lost from the biases", words))
    if has_prompts and has_losses_to_read(decision):
        own = ("candidate", "baseline", "column", "values", "criterion", *EDGES)
        words = command("losses", *_losses_flags(decision, options), without=own)
        steps.append(Command("To read the prompts that it loses", words))
    needed = decision.prompts_needed or decision.labels_needed
    if decision.decision == INCONCLUSIVE and 0 < needed < MOST_PROMPTS:
        purpose = "To decide again, once the new votes are in these files"
        if not decision.anytime:
            purpose += " (--anytime allows for the second look, and needs more votes for that)"
        steps.append(Command(purpose, command("gate", "--anytime", without=("anytime",))))
    return Commands(steps)


def for_sharing(steps: Commands) -> Commands:
    """The commands with no folder outside the working one, because reports get shared."""
    here, note = Path.cwd(), ""

    def shown(word: str) -> str:
        nonlocal note
        name, path = ("", word) if Path(word).is_absolute() else _split(word)
        if not (Path(path).is_absolute() and Path(path).exists()):
            return word
        if Path(path).is_relative_to(here):
            return f"{name}./{Path(path).relative_to(here).as_posix()}"
        note = _FOLDERS_LEFT_OUT
        return f"{name}./{Path(path).name}"

    commands = [Command(each.purpose, list(map(shown, each.words))) for each in steps.commands]
    return Commands(commands, note)


def _split(word: str) -> tuple[str, str]:
    """A file may be given as NAME=FILE. The first part keeps its equals sign."""
    name, equals, path = word.partition("=")
    return (name + equals, path) if equals else ("", word)


def _losses_flags(decision: GateDecision, options: Mapping[str, Any]) -> Iterator[str]:
    """`losses` takes only the selection of votes from a policy, so it is told how to read them."""
    yield from _flag("--candidate", decision.candidate)
    yield from _flag("--baseline", decision.baseline)
    for name in ("column", "values"):
        for key, value in (options.get(name) or {}).items():
            yield from _flag(f"--{name}", f"{key}={value}")
    criteria = [decision.criterion] if decision.criteria else options.get("criterion") or ()
    for criterion in as_list(criteria):
        yield from _flag("--criterion", criterion)
    yield from _window_flags(decision)


def _window_flags(decision: GateDecision) -> Iterator[str]:
    """The instants that the gate used. An age such as 30d would hold other votes by tomorrow."""
    for edge in EDGES:
        if instant := getattr(decision.settings, edge):
            yield from _flag(f"--{edge}", instant)


def _given_flags(context: Any, command: str, without: tuple[str, ...]) -> Iterator[str]:
    """The flags on this command line that `command` takes too."""
    for parameter in context.parent.command.get_command(context, command).params:
        name, source = parameter.name, context.get_parameter_source(parameter.name)
        if name in (*_NOT_REPEATED, *without) or not source or source.name != "COMMANDLINE":
            continue
        given = context.params[name]
        if isinstance(given, bool):
            yield (parameter.opts if given else parameter.secondary_opts)[0]
            continue
        for value in given if isinstance(given, list | tuple) else [given]:
            yield from _flag(parameter.opts[0], value.value if isinstance(value, Enum) else value)


def _flag(flag: str, value: object) -> list[str]:
    return [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]
