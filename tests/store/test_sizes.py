"""The estimate of a job's work, which orders the queue."""

import pytest

from evenhand._core.tasks.kinds import ARBITRATE, AUDIT, FIT
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import FitTask
from evenhand_server.sizes import size_class, work


def job(votes, models, kind=FIT, categories=0, criteria=0, judges=0, **options):
    names = {"categories": categories, "criteria": criteria, "judges": judges}
    lists = {field: map(str, range(count)) for field, count in names.items()}
    return kind, FitTask(**options), Catalog(vote_count=votes, num_models=models, **lists)


def test_jobs_are_classed_in_the_order_of_the_time_that_they_take():
    quickest_first = [
        job(1_000, 10),
        job(100_000, 20, judges=20, baseline="0"),
        job(600, 250, baseline="0"),
        job(7_000, 50, categories=200, baseline="0"),
    ]
    classes = [size_class(*each) for each in quickest_first]
    assert classes[0] == 0
    assert classes == sorted(set(classes))
    assert classes[1] < size_class(*job(100_000, 20, categories=50, by_category=True)) < classes[-1]
    assert size_class(*job(10**6, 100)) < classes[-1]


@pytest.mark.parametrize(
    ("plain", "more"),
    [
        ({}, {"baseline": "0"}),
        ({}, {"bootstrap": 100}),
        ({}, {"steps": 100}),
        ({}, {"criteria": 4}),
        ({}, {"controls": {"names": ["style"]}}),
        ({"categories": 5}, {"by_category": True}),
        ({"baseline": "0"}, {"categories": 5}),
        ({"baseline": "0"}, {"judges": 8}),
        ({"baseline": "0", "categories": 5}, {"criteria": 2}),
        ({"judges": 8}, {"per_judge": True}),
        ({"judges": 8}, {"gold": "0"}),
        ({"judges": 8}, {"kind": AUDIT}),
        ({"judges": 8, "kind": AUDIT}, {"judges": 16}),
    ],
    ids=" ".join,
)
def test_whatever_makes_a_job_slower_makes_it_larger(plain, more):
    assert work(*job(20_000, 20, **plain | more)) > 1.15 * work(*job(20_000, 20, **plain))


def test_categories_that_get_no_leaderboard_add_nothing():
    assert work(*job(500, 50, categories=5)) == work(*job(500, 50))
    gated = work(*job(500, 50, baseline="0"))
    assert work(*job(500, 50, categories=5, baseline="0", by_category=False)) == gated
    assert work(*job(500, 50, categories=201, baseline="0")) == gated


def test_a_plain_fit_or_an_arbitration_is_as_much_work_as_it_has_votes():
    for kind in (FIT, ARBITRATE):
        assert work(*job(10**6, 20, kind)) == pytest.approx(10**6, rel=0.01)
        assert size_class(*job(0, 0, kind)) == 0
