"""Explains a bias's coefficient as how often it wins between two otherwise equal answers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from evenhand._core.gate.boundary import sigmoid
from evenhand._core.votes.controls import LENGTH_SHAPES, STYLE_NOUNS, control
from evenhand._render.tables.table import TextTable, bounds, number
from evenhand.v1 import results_pb2 as pb

TITLE = "Biases"
# Twice as much on one side, as (a − b) / (a + b).
TWICE = 1 / 3


class Advantage(NamedTuple):
    """An advantage that one answer may have, in words and in units of its control."""

    phrase: str
    units: float


class LengthScale(NamedTuple):
    """The shape in which length entered a fit, and a typical difference in length, if known."""

    shape: str
    typical: float | None = None

    @classmethod
    def of(cls, summary: pb.FitSummary) -> "LengthScale":
        bins = summary.length_curve
        votes = sum(each.votes for each in bins) or 1
        mean_square = sum(each.votes * each.length_difference**2 for each in bins) / votes
        shape = summary.settings.length_shape
        return cls(shape, summary.basis.length_scale or math.sqrt(mean_square))

    def advantage(self, name: str) -> Advantage:
        if name in STYLE_NOUNS:
            return Advantage(f"has twice the {STYLE_NOUNS[name]}", TWICE)
        if name != "length":
            fixed = {"position": "is shown first", "family": "is of the judge's family"}
            return Advantage(fixed.get(name, f"has 1 more in {name}"), 1)
        if self.shape == "relative":
            return Advantage("is twice as long", TWICE)
        if not self.typical:
            return Advantage("is longer by a typical gap", math.tanh(1))
        gap = float(f"{self.typical:.1g}")
        units = math.tanh(gap / self.typical) if self.shape == "tanh" else gap
        return Advantage(f"is {gap:,.10g} characters (or tokens) longer", units)

    def chance(self, effect: pb.Effect) -> pb.Estimate:
        """How often an answer with the effect's advantage beats an otherwise equal one."""
        units = self.advantage(effect.control).units
        parts = {f.name: sigmoid(units * value) for f, value in effect.coefficient.ListFields()}
        parts.pop("standard_error", None)
        return pb.Estimate(**{"estimate": 0.5} | parts)


def effects_table(effects: Sequence[pb.Effect], scale: LengthScale) -> TextTable:
    columns = {}
    if any(effect.judge for effect in effects):
        effects = sorted(effects, key=lambda effect: effect.control)
        columns["Judge"] = [effect.judge for effect in effects]
    chances = list(map(scale.chance, effects))
    columns["Bias"] = [effect.control for effect in effects]
    columns["An answer that"] = [scale.advantage(effect.control).phrase for effect in effects]
    columns["Wins"] = [number(chance.estimate, ".1%") for chance in chances]
    columns["95% interval"] = [bounds(chance, ".1%") for chance in chances]
    columns["Log-odds"] = [number(effect.coefficient.estimate, "+.3g") for effect in effects]
    units = [
        f"{name}, {LENGTH_SHAPES.get(scale.shape, '') if name == 'length' else control(name).unit}"
        for name in dict.fromkeys(columns["Bias"])
    ]
    note = (
        "Wins is how often such an answer beats one that is otherwise its equal, so 50% is no "
        f"bias. Log-odds is the coefficient behind that, where 0 is no bias: {'; '.join(units)}."
    )
    if "length" in columns["Bias"] and scale.typical and scale.shape != "relative":
        note += " Length is in the votes' own unit, or in characters if it was read off answers."
    if any(effect.shrunk for effect in effects):
        note += " Prompt effects shrink these towards no bias."
    texts = ("Judge", "Bias", "An answer that")
    return TextTable.of_columns(TITLE, columns, texts, note, plot=chances, plot_mark=0.5)
