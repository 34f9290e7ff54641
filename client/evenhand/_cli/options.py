"""Flags that several commands share."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from evenhand._errors import InputError
from evenhand._text import quoted

if TYPE_CHECKING:
    from evenhand._client.blocking import Client
    from evenhand._comparisons import Comparisons
    from evenhand._tasks import Fit


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


FormatFlag = Annotated[Format, Option("--format", case_sensitive=False, help="How to print.")]
Families = Annotated[
    Path | None, Option(metavar="FILE.toml", help="A [families] table, or a panel file.")
]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a report page.")]
Labels = Annotated[list[str] | None, Option("--label", metavar="KEY=VALUE", help="A job's label.")]
ColumnNames = Annotated[
    list[str] | None,
    Option("--column", metavar="OURS=THEIRS", help="Use a column of another name: outcome=score."),
]


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer each field of a dataclass parameter as a flag, and passes the dataclass back."""
    groups, flags = {}, list[inspect.Parameter]()
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = inspect.signature(parameter.annotation), parameter.annotation  # type: ignore[arg-type]
            flags += groups[name][0].parameters.values()
        else:
            flags.append(parameter)

    @wraps(command)
    def flat(**given: Any) -> None:
        for name, (signature, group) in groups.items():
            given[name] = group(**{field: given.pop(field) for field in signature.parameters})  # type: ignore[operator]
        command(**given)

    flags = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]
    flat.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    flat.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return flat


def pairs(flag: str, entries: Iterable[str] | None) -> dict[str, str]:
    found = {}
    for entry in entries or ():
        key, equals, value = entry.partition("=")
        if not equals:
            raise InputError(f"{flag} is {quoted(entry)}; it must have the form NAME=VALUE")
        found[key.strip()] = value.strip()
    return found


def words(entries: Iterable[str] | None) -> list[str]:
    """A flag may be repeated, or take a list with commas."""
    return [word.strip() for entry in entries or () for word in entry.split(",") if word.strip()]


@dataclass
class VoteFiles:
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="Votes, and any answer files; - is standard input."),
    ]
    column: ColumnNames = None

    def read(self, baseline: str | None = None) -> "Comparisons":
        from evenhand._readers.votes import read

        return read(self.files, columns=pairs("--column", self.column), baseline=baseline)


@dataclass
class Gateway:
    server: Annotated[
        str | None, Option(metavar="HOST:PORT", envvar="EVENHAND_SERVER", help="A gateway to use.")
    ] = None
    token: Annotated[
        str | None, Option(envvar="EVENHAND_TOKEN", help="Its token; the variable is safer.")
    ] = None
    tls: Annotated[bool, Option("--tls", envvar="EVENHAND_TLS", help="Connect with TLS.")] = False
    ca_file: Annotated[
        Path | None, Option(envvar="EVENHAND_CA_FILE", help="Connect with TLS, trusting this CA.")
    ] = None

    def connect(self) -> "Client":
        from evenhand._client.blocking import Client

        return Client(self.server, token=self.token, tls=self.tls, ca_file=self.ca_file)


@dataclass
class JobFlags:
    label: Labels = None
    request_id: Annotated[str | None, Option(help="Makes a rerun reuse the same job.")] = None
    timeout: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="How long to wait for a gateway's job.")
    ] = None
    device: Annotated[str, Option(help="For a local run: auto, cpu or cuda:N.")] = "auto"


@dataclass
class FitFlags:
    control: Annotated[
        list[str] | None,
        Option(metavar="LIST", help="Of length,style,position,family; or none.  [default: length]"),
    ] = None
    baseline: Annotated[str | None, Option(metavar="MODEL", help="The model to compare with.")] = (
        None
    )
    length_shape: Annotated[
        str | None, Option(metavar="SHAPE", help="linear, tanh or relative.  [default: linear]")
    ] = None
    per_judge: Annotated[bool, Option("--per-judge", help="Fit each judge's own biases.")] = False
    families: Families = None
    prompt_effects: Annotated[
        bool, Option("--prompt-effects", help="Let the baseline's strength vary by prompt.")
    ] = False
    by_category: Annotated[bool, Option("--by-category", help="Add a board a category.")] = False
    ridge: Annotated[float | None, Option(help="The penalty.  [default: 0.0001]")] = None
    bootstrap: Annotated[
        int | None, Option(metavar="N", help="Take intervals from N resamples of the prompts.")
    ] = None
    seed: Annotated[int | None, Option(help="Seeds the bootstrap.  [default: 0]")] = None
    steps: Annotated[int | None, Option(help="Run the reference descent for this long.")] = None
    learning_rate: Annotated[float | None, Option(help="The reference descent's rate.")] = None

    def task(self, votes: "Comparisons") -> "Fit":
        from evenhand._tasks import Fit

        options = vars(self).copy()
        controls = [word.lower() for word in words(options.pop("control"))]
        chosen = None if self.control is None else [] if controls == ["none"] else controls
        return Fit(votes, controls=chosen, **options)
