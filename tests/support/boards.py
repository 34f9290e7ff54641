"""Votes for the boards' tests, and what it is for two results to be the same."""

import json
from dataclasses import replace

import pytest

import evenhand as eh
from tests.support.simulation import duel

HISTORY_CHECKS = ("newest batch", "nothing taken out")


def batch(number, rate=0.7, prompts=50, without=(), **changes):
    """Votes on `new` against `old`, on prompts of the batch's own."""
    columns = duel(number, rate, prompts, first_prompt=1000 * number, **changes)
    return eh.Comparisons(**{name: columns[name] for name in columns if name not in without})


def fit_of(*batches, **options):
    return eh.run_local(eh.Fit(eh.Comparisons.concat(batches), **options))


def leaves(document, path=""):
    if isinstance(document, dict | list):
        for key in document if isinstance(document, dict) else range(len(document)):
            yield from leaves(document[key], f"{path}/{key}")
    else:
        yield path, document


def _without_history(message):
    """A file has no batches, and so none of the cross-checks that rest on them."""
    for field, key in (("readings", "check"), ("cross_checks", "name")):
        if field in message:
            message[field] = [each for each in message[field] if each[key] not in HISTORY_CHECKS]
    return message


def assert_same(one, other):
    """Results, or their JSON. The order of the votes moves a sum by rounding."""
    one, other = (
        json.loads(r if isinstance(r, str) else r.to_json(), object_hook=_without_history)
        for r in (one, other)
    )
    assert dict(leaves(one)) == {
        path: pytest.approx(value, rel=1e-6, abs=1e-7) if isinstance(value, float) else value
        for path, value in leaves(other)
    }


def undated(votes):
    """A board's exported votes, without the times that their batches gave them."""
    columns = {name: column for name, column in votes._set.columns.items() if name != "time"}
    return eh.Comparisons._of(replace(votes._set, columns=columns))
