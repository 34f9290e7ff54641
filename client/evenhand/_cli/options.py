"""Flags that several commands share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from evenhand._core.errors import InputError
from evenhand._core.text import quoted

if TYPE_CHECKING:
    from evenhand._api.comparisons import Comparisons
    from evenhand._client.blocking.client import Client
    from evenhand._policy.policy import Policy


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


class LineFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


LineFormatFlag = Annotated[
    LineFormat, Option("--format", case_sensitive=False, help="How to print.")
]
After = Annotated[
    str | None, Option(metavar="CURSOR", help="A cursor, or beginning.  [default: from now]")
]
FormatFlag = Annotated[Format, Option("--format", case_sensitive=False, help="How to print.")]
ReportFlag = Annotated[Path | None, Option(metavar="FILE.html", help="Also write a report page.")]
Labels = Annotated[list[str] | None, Option("--label", metavar="KEY=VALUE", help="A label.")]
StripThinking = Annotated[
    bool, Option("--strip-thinking", help="Take <think> blocks off the start of answers.")
]
ColumnNames = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="OURS=THEIRS",
        help="Use another column, or a dotted path: winner=result.best.",
    ),
]
Values = Annotated[
    list[str] | None,
    Option("--values", metavar="CODE=MEANING,...", help="What winner's codes mean: 0=a,1=b,2=tie."),
]
Criteria = Annotated[
    list[str] | None,
    Option("--criterion", metavar="NAME", help="Use only this criterion, or this metric of a log."),
]


def key_values(
    flag: str,
    entries: Iterable[str] | None,
    split: Callable[[str, str], tuple[str, str, str]] = str.partition,
) -> dict[str, str]:
    """Parses the NAME=VALUE entries of a repeated flag."""
    found: dict[str, str] = {}
    for entry in entries or ():
        key, equals, value = map(str.strip, split(entry, "="))
        if not equals:
            raise InputError(f"{flag} is {quoted(entry)}; it must have the form NAME=VALUE")
        if found.setdefault(key, value) != value:
            raise InputError(f"{flag} gives {quoted(key)} twice; keep one")
    return found


def comma_separated(entries: Iterable[str] | None) -> list[str]:
    """The values of a flag that may be repeated, or take a list with commas."""
    return [word.strip() for entry in entries or () for word in entry.split(",") if word.strip()]


@dataclass
class VoteFiles:
    """The files of votes that a command reads, and how to read them."""

    files: Annotated[
        list[str],
        Argument(
            metavar="[NAME=]FILE...",
            help="Votes or scores, and any answers. NAME names a file's model; - is stdin.",
        ),
    ]
    column: ColumnNames = None
    values: Values = None
    criterion: Criteria = None

    def read(self) -> "Comparisons":
        from evenhand._policy.policy import Policy

        return self.read_under(Policy()._with_flags(self.reading()))

    def read_under(self, policy: "Policy") -> "Comparisons":
        """Reads them as the policy says, once it has been given the flags of `reading`."""
        votes = policy._read(self.files)
        if not len(votes):
            raise InputError(f"there are no votes in {self.name()}; check what wrote that")
        return votes

    def reading(self) -> dict[str, Any]:
        """The flags that say how to read, under their names in a policy."""
        flags = {
            "column": self.column_map(),
            "values": self.value_map(),
            "criterion": self.criterion,
        }
        return {name: value or None for name, value in flags.items()}

    def name(self) -> str:
        """The files' names for a report. Folders are left out, because reports get shared."""
        names = ["standard input" if file == "-" else Path(file).name for file in self.files]
        return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")

    def column_map(self) -> dict[str, str]:
        return key_values("--column", self.column)

    def value_map(self) -> dict[str, str]:
        # A code may hold an equals sign, as A=B does; a meaning never has one.
        return key_values("--values", comma_separated(self.values), split=str.rpartition)


@dataclass
class GatewayFlags:
    """How to reach a gateway."""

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
        from evenhand._client.blocking.client import Client

        return Client(self.server, token=self.token, tls=self.tls, ca_file=self.ca_file)


@dataclass
class JobFlags:
    """How to run a task, on a gateway or in this process."""

    label: Labels = None
    request_id: Annotated[str | None, Option(help="Makes a rerun reuse the same job.")] = None
    timeout: Annotated[
        float | None, Option(min=0, metavar="SECONDS", help="How long to wait for a gateway's job.")
    ] = None
    device: Annotated[str, Option(help="auto, cpu or cuda; or cuda:N for a local run.")] = "auto"
