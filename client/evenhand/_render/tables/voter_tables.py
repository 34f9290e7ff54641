"""What to show of an audit's voters."""

import re
import shlex
from collections.abc import Iterator

from evenhand._core.tasks.rules import FALSE_DISCOVERY_RATE, FEWEST_VOTER_PROMPTS
from evenhand._core.text import counted, listed
from evenhand._render.tables.table import TextTable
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
            "A random clicker can take hundreds of votes to show.",
        ]
    count, names = len(audit.listed), listed((row.voter for row in audit.listed), 3)
    return [
        f"Of {among}, {count:,} {'stands' if count == 1 else 'stand'} out: {names}.",
        f"On average, at most {FALSE_DISCOVERY_RATE:.0%} of such a list is there by chance.",
    ]


def tables(audit: pb.VoterAudit) -> Iterator[TextTable]:
    rows = audit.listed[:MOST_ROWS]
    columns = {
        "Voter": [row.voter for row in rows],
        "Why": [_PHRASES.get(row.reason, "stands out").format(row.model) for row in rows],
        "Votes": [f"{row.votes:,}" for row in rows],
        "Prompts": [f"{row.prompts:,}" for row in rows],
        "Chose it": [f"{row.observed:.0%}" for row in rows],
        "Others would": [f"{row.expected:.0%}" for row in rows],
        "q": ["<0.001" if row.q_value < 0.001 else f"{row.q_value:.3f}" for row in rows],
    }
    note = (
        "Chose it is how often the voter picked that model or side, or the model's opponent if "
        "they vote against it, or the stronger model if they disagree. It rests on Prompts, which "
        "leaves out ties and repeats. q is the lowest false discovery rate that lists the voter."
    )
    if len(audit.listed) > MOST_ROWS:
        note += f" These are the first {MOST_ROWS} of {len(audit.listed):,}; CSV has them all."
    yield TextTable.of_columns("Voters who stand out", columns, ("Voter", "Why"), note)
    if audit.listed:
        flag = "--exclude-judge" if audit.column == "judge" else "--exclude-voter"
        flags = " ".join(f"{flag}={_for_a_shell(row.voter)}" for row in audit.listed)
        title, header = "To leave their votes out", ["Add to fit, gate or board set"]
        yield TextTable(title, header, [[flags]], to_copy=True)


def _for_a_shell(name: str) -> str:
    """Quotes a name. Whatever a terminal or a page would not show as it is goes in as bytes."""
    if name.isprintable() and "  " not in name:
        return shlex.quote(name)
    escaped = re.sub(rb"[^\w.-]", lambda byte: b"\\x%02x" % ord(byte[0]), name.encode())
    return f"$'{escaped.decode()}'"
