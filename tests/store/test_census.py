"""Counting the jobs in a real Redis."""

import asyncio

import pytest

import evenhand as eh
from evenhand_server.store import census
from evenhand_server.store.connection import connect
from tests.support.boards import batch

pytestmark = pytest.mark.slow


def test_a_census_in_several_reads_has_each_job_once_up_to_its_limit(cluster, monkeypatch):
    with cluster.gateway().client() as client:
        jobs = [client.submit(eh.Fit(batch(0, prompts=5))) for _ in range(7)]
        jobs[2].cancel()
    monkeypatch.setattr(census, "AT_ONCE", 2)
    monkeypatch.setattr(census, "MOST_COUNTED", 6)

    async def take():
        async with connect(cluster.url, "evenhand") as connection:
            return await census.Census(connection).take()

    found = {entry.id: entry.state.name for entry in asyncio.run(take())}
    newest = sorted((job.id for job in jobs), reverse=True)[:6]
    assert list(found.items()) == [
        (each, "CANCELLED" if each == jobs[2].id else "QUEUED") for each in newest
    ]
