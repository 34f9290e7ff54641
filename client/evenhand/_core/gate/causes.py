"""Says why a raw win rate is far from the adjusted one, where the figures show why."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evenhand._core.votes.controls import BUSY_VOTERS, JUDGES_TASTE, STYLE_NOUNS
from evenhand.v1.results_pb2 import Adjustment, Effect

# A smaller gap between the two rates needs no explaining.
LEAST_GAP = 0.05
# Biases are the cause of a gap only if they account for this much of it.
LEAST_SHARE = 0.75

# For each control, what is true of a model that has more of it, and of one that has less.
_MORE_AND_LESS = {
    "length": ("its answers are longer", "its answers are shorter"),
    "position": ("it was more often shown first", "it was more often shown second"),
    "family": ("the judges are of its family", "the judges are of its opponents' families"),
    **{
        style: (f"its answers have more {noun}", f"its answers have fewer {noun}")
        for style, noun in STYLE_NOUNS.items()
    },
}
# For the adjustments that have no coefficient: where one raised a raw rate, and where it cut it.
_RAISED_AND_CUT = {
    JUDGES_TASTE: (
        "the judges like it more than people do",
        "the judges like it less than people do",
    ),
    BUSY_VOTERS: ("the busiest voters favour it", "the busiest voters dislike it"),
}


class Cause(NamedTuple):
    """`clause` follows "because". `gift` is the win rate that `controls` had given the model."""

    controls: list[str]
    clause: str
    gift: float


def cause_of(gap: float, changes: Iterable[Adjustment], effects: Sequence[Effect]) -> Cause | None:
    """The fewest clear biases that account for `gap`, the raw rate less the adjusted one."""
    if abs(gap) < LEAST_GAP:
        return None
    clauses, gift = {}, 0.0
    for each in sorted(changes, key=lambda each: each.change * gap):
        if each.change * gap < 0 and (clause := _clause(each, effects)):
            clauses[each.control] = clause
            gift -= each.change
            if gift / gap >= LEAST_SHARE:
                return Cause(list(clauses), " and ".join(clauses.values()), gift)
    return None


def _clause(adjustment: Adjustment, effects: Sequence[Effect]) -> str | None:
    """None unless the bias is clear, and in one direction before every judge that has it."""
    name, was_raised = adjustment.control, adjustment.change < 0
    own = [effect.coefficient for effect in effects if effect.control == name]
    if not own and name in _RAISED_AND_CUT:
        return _RAISED_AND_CUT[name][not was_raised]
    signs = {each.low > 0 for each in own if each.low > 0 or each.high < 0}
    if len(signs) != 1:
        return None
    more, less = _MORE_AND_LESS.get(name) or (
        f"its answers are higher in {name}",
        f"its answers are lower in {name}",
    )
    return more if signs == {was_raised} else less
