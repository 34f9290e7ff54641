"""What a release stored must still open. The samples beside this file are never rewritten."""

import base64
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import evenhand as eh
from tests.judges.endpoint import answers

HERE = Path(__file__).parent
CENTURY = 3e9


@pytest.mark.slow
def test_redis_version_1(cluster):
    """A finished job and a queued one, each on three votes: `new` wins two, `old` one."""
    for key, dump in json.loads((HERE / "redis-1.json").read_text()).items():
        cluster.connect().restore(key, 0, base64.b64decode(dump))
    with cluster.gateway(queue_seconds=CENTURY, result_seconds=CENTURY).client() as client:
        queued, finished = client.jobs(labels={"sample": "1"})
        assert (queued.state, finished.state) == (eh.JobState.QUEUED, eh.JobState.SUCCEEDED)
        events = client.watch(after=eh.BEGINNING, states=["succeeded"])
        assert next(events).summary.votes == 3
        votes = eh.Comparisons(["new"] * 3, ["old"] * 3, [1, 1, 0])
        assert (
            client.submit(eh.Fit(votes), request_id="done", labels={"sample": "1"}).id
            == finished.id
        )
        cluster.worker()
        for job in (finished, queued):
            assert client.job(job.id).result(60).debiased_probabilities == pytest.approx(
                [2 / 3] * 3, abs=1e-4
            )


@pytest.mark.parametrize("name", ["votes-1.csv", "votes-1.jsonl"])
def test_vote_files_version_1(name):
    frame = eh.read(HERE / name).to_pandas()
    assert frame[["model_a", "model_b", "outcome", "length_a", "judge"]].values.tolist() == [
        ["=small", "large", 1, 7, "j"],
        ["large", "=small", 0, 8, "j"],
    ]


def test_judge_cache_version_1(tmp_path):
    with closing(sqlite3.connect(tmp_path / "replies.sqlite")) as cache:
        cache.executescript((HERE / "cache-1.sql").read_text())
    panel = eh.Panel([eh.Judge("j", model="m", function=lambda _: "")], cache_dir=tmp_path)
    assert panel.judge(answers(1, ["=small", "large"])).to_pandas().outcome.tolist() == [1, 0]


def test_sheets_of_labels_version_1():
    votes = [{"prompt_id": n, "model_a": "new", "model_b": "old", "outcome": 0} for n in (1, 2, 3)]
    labels = eh.read(votes, HERE / "sheet-1.csv").to_pandas().query("judge == 'human'")
    assert labels[["model_a", "outcome"]].values.tolist() == [["new", 1], ["old", 0]]
