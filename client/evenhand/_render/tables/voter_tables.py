"""What to show of an audit's voters."""

import re
import shlex
from collections.abc import Iterator

from evenhand._core.tasks.rules import FALSE_DISCOVERY_RATE, FEWEST_VOTER_PROMPTS
from evenhand._core.text import counted, listed
from evenhand._render.tables.table import Figure, TextTable, number
from evenhand.v1 import results_pb2 as pb

# A browser takes seconds to lay out many more. JSON, CSV and the flags have everyone.
MOST_ROWS = 500
_PHRASES = {
    "disagrees": "disagrees with the others",
    "favours_a": "favours the first answer",
    "favours_b": "favours the second answer",
    "favours_model": "favours {}",
    "opposes_model": "votes against {}",
}
_NO_NAMES = (
    "The service never had the voters' names, so these are numbers. To see the names, run the "
    "audit on the votes again."
)


def sentences(audit: pb.VoterAudit) -> list[str]:
    needed = f"picked a winner on {FEWEST_VOTER_PROMPTS} prompts or more"
    if audit.voters < 2:
        return ["No voter can be tested, because that takes other voters to compare with."]
    if not audit.tested:
        return [f"No voter can be tested, because none has {needed}."]
    among = f"the {counted(audit.tested, 'voter')} who {needed}"
    if not audit.listed:
        return [
            f"Of {among}, none clearly disagrees with the others, or favours a side or a model.",
            "It can take hundreds of votes to detect a voter who clicks at random.",
        ]
    count, names = len(audit.listed), listed(map(_name, audit.listed), 3)
    return [
        f"Of {among}, {count:,} {'stands' if count == 1 else 'stand'} out: {names}.",
        f"On average, at most {FALSE_DISCOVERY_RATE:.0%} of such a list is there by chance.",
        *([] if _has_names(audit) else [_NO_NAMES]),
    ]


def tables(audit: pb.VoterAudit) -> Iterator[TextTable]:
    rows = audit.listed[:MOST_ROWS]
    columns = {
        "Voter": list(map(_name, rows)),
        "Why": [_PHRASES.get(row.reason, "stands out").format(row.model) for row in rows],
        "Votes": [number(row.votes, ",") for row in rows],
        "Prompts": [number(row.prompts, ",") for row in rows],
        "Chose it": [number(row.observed, ".0%") for row in rows],
        "Others would": [number(row.expected, ".0%") for row in rows],
        "q": [_q_value(row.q_value) for row in rows],
    }
    note = (
        "Chose it is how often the voter picked the model or side that they favour. For a voter "
        "who votes against a model, it is how often they picked its opponent. For one who "
        "disagrees, it is how often they picked the stronger model. It is counted over Prompts, "
        "which leaves out ties and repeats. q is the lowest false discovery rate at which the "
        "voter would be listed."
    )
    if len(audit.listed) > MOST_ROWS:
        note += f" These are the first {MOST_ROWS} of {len(audit.listed):,}; CSV has them all."
    yield TextTable.of_columns("Voters who stand out", columns, ("Voter", "Why"), note)
    if audit.listed and _has_names(audit):
        flag = "--exclude-judge" if audit.column == "judge" else "--exclude-voter"
        flags = " ".join(f"{flag}={_for_a_shell(row.voter)}" for row in audit.listed)
        title, header = "To leave their votes out", ["Add to fit, gate or board set"]
        note = "On a board these replace the list, so also give those that it already excludes."
        yield TextTable(title, header, [[flags]], note=note, to_copy=True)


def _has_names(audit: pb.VoterAudit) -> bool:
    return not any(row.HasField("voter_id") for row in audit.listed)


def _name(row: pb.ListedVoter) -> str:
    return f"number {row.voter_id}" if row.HasField("voter_id") else row.voter


def _q_value(value: float) -> str:
    return Figure("<0.001", {"": value}) if value < 0.001 else number(value, ".3f")


def _for_a_shell(name: str) -> str:
    """Quotes a name. Whatever a terminal or a page would not show as it is goes in as bytes."""
    if name.isprintable() and "  " not in name:
        return shlex.quote(name)
    escaped = re.sub(rb"[^\w.-]", lambda byte: b"\\x%02x" % ord(byte[0]), name.encode())
    return f"$'{escaped.decode()}'"
