"""How each control's column is computed from the votes. See `_core/votes/controls.py`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from evenhand._core.votes.controls import FEATURE, STYLES, terms_of
from evenhand_server.analysis.dataset import Dataset, Kin
from evenhand_server.stats.model.controls import capped_length, kinship, relative, tanh_length


@dataclass(frozen=True)
class _Inputs:
    data: Dataset
    length_shape: str
    kin: Kin | None


def control_columns(
    data: Dataset, controls: Sequence[str], length_shape: str = "linear", kin: Kin | None = None
) -> tuple[list[str], Tensor]:
    """The names of the controls' terms, and their columns as (terms, votes)."""
    terms, inputs = terms_of(controls), _Inputs(data, length_shape, kin)
    if len(terms) == 1:  # The usual case needs no copy.
        return terms, _column(terms[0], inputs)[None]
    columns = data.votes.outcome.new_empty(len(terms), len(data.votes))
    for term, column in zip(terms, columns, strict=True):
        column.copy_(_column(term, inputs))
    return terms, columns


def _column(term: str, inputs: _Inputs) -> Tensor:
    if not len(inputs.data.votes):
        return inputs.data.votes.outcome
    return _BUILT_IN[term](inputs) if term in _BUILT_IN else inputs.data.columns[FEATURE + term]


def _length(inputs: _Inputs) -> Tensor:
    data, shape = inputs.data, inputs.length_shape
    if shape == "relative":
        return data.zero_mechanical(_relative_difference("length", inputs))
    delta = data.length_difference
    assert delta is not None, "admission has checked for lengths"
    if shape == "capped":
        return capped_length(delta, data.shorter_length(), data.length_scale(shape))
    return tanh_length(delta, data.length_scale(shape)) if shape == "tanh" else delta


def _relative_difference(stem: str, inputs: _Inputs) -> Tensor:
    return relative(inputs.data.columns[f"{stem}_a"], inputs.data.columns[f"{stem}_b"])


def _position(inputs: _Inputs) -> Tensor:
    known = inputs.data.columns.get("order_known")
    return torch.ones_like(inputs.data.votes.outcome) if known is None else known.double()


def _family(inputs: _Inputs) -> Tensor:
    votes, kin = inputs.data.votes, inputs.kin
    assert kin, "admission has checked for families"
    return kinship(kin.model[votes.model_a], kin.model[votes.model_b], kin.judge[votes.judges()])


_BUILT_IN: dict[str, Callable[[_Inputs], Tensor]] = {
    "length": _length,
    **{style: partial(_relative_difference, style) for style in STYLES},
    "position": _position,
    "family": _family,
}
