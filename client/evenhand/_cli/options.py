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
    LineFormat, Option("--format", case_sensitive=False, help="The format of the output.")
]
After = Annotated[
    str | None,
    Option(
        metavar="CURSOR",
        help="Start after the event with this cursor, which is printed with each event. "
        "Write beginning to start with the oldest event that is kept.  [default: "
        "only new events]",
    ),
]
FormatFlag = Annotated[
    Format, Option("--format", case_sensitive=False, help="The format of the output.")
]
ReportFlag = Annotated[
    Path | None,
    Option(metavar="FILE.html", help="Also write a report to this file, as one HTML page."),
]
Labels = Annotated[
    list[str] | None,
    Option(
        "--label",
        metavar="KEY=VALUE",
        help="Attach a label of your own, such as commit=abc123. Repeat it for several.",
    ),
]
StripThinking = Annotated[
    bool,
    Option(
        "--strip-thinking",
        help="Remove a leading <think> block from each answer before it is shown.",
    ),
]
ColumnNames = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="OURS=THEIRS",
        help="Say which of your columns holds one that Evenhand expects, as in "
        "winner=preferred. Reach into nested JSON with dots, as in "
        "winner=result.best. Repeat it for several.",
    ),
]
Values = Annotated[
    list[str] | None,
    Option(
        "--values",
        metavar="CODE=MEANING,...",
        help="Say what the values of the winner column mean, as in 0=a,1=b,2=tie. Or say that "
        "lower is better in a score, as in toxicity=lower.",
    ),
]
Criteria = Annotated[
    list[str] | None,
    Option(
        "--criterion",
        metavar="NAME",
        help="Read only the votes on this criterion, or only this metric of an "
        "evaluation tool's log. Repeat it for several.",
    ),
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
            help="Files of votes or scores, or logs of an evaluation tool. Add files of "
            "answers to supply their lengths and text. NAME=FILE gives the model in "
            "that file a name, and - reads standard input.",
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
        str | None,
        Option(
            metavar="HOST:PORT",
            envvar="EVENHAND_SERVER",
            help="The address of a gateway, as started by `evenhand serve`. Without it, fits "
            "and boards run on this computer, and commands that need a gateway try "
            "127.0.0.1:50051.",
        ),
    ] = None
    token: Annotated[
        str | None,
        Option(
            envvar="EVENHAND_TOKEN",
            help="The gateway's access token. Prefer the variable, because other users of "
            "this computer can read a command line.",
        ),
    ] = None
    tls: Annotated[
        bool, Option("--tls", envvar="EVENHAND_TLS", help="Connect to the gateway with TLS.")
    ] = False
    ca_file: Annotated[
        Path | None,
        Option(
            envvar="EVENHAND_CA_FILE",
            help="Connect with TLS, and trust the certificate authority in this PEM file.",
        ),
    ] = None

    def connect(self) -> "Client":
        from evenhand._client.blocking.client import Client

        return Client(self.server, token=self.token, tls=self.tls, ca_file=self.ca_file)


@dataclass
class JobFlags:
    """How to run a task, on a gateway or in this process."""

    label: Labels = None
    request_id: Annotated[
        str | None,
        Option(
            help="An id of your choice for the job. If you run the command again with the "
            "same id, it gets the same job's result and starts no second job."
        ),
    ] = None
    timeout: Annotated[
        float | None,
        Option(
            min=0,
            metavar="SECONDS",
            help="Stop waiting for the gateway's job after this long. The job itself goes on.",
        ),
    ] = None
    device: Annotated[
        str,
        Option(
            help="Where to compute: auto, cpu or cuda. With --server, this chooses the pool "
            "of workers. Without it, cuda:N chooses one GPU."
        ),
    ] = "auto"
