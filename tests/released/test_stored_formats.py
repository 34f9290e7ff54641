"""What a release stored must still open. The samples beside this file are never rewritten."""

import base64
import json
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path

import psycopg
import pytest

import evenhand as eh
from evenhand._client.blocking.board import watch_boards
from evenhand._core.wire.protocol import CHANGES, OUTCOMES
from evenhand._embedded import LocalTransport
from evenhand._forward.destinations.otlp import Otlp
from evenhand._forward.destinations.slack import Slack
from evenhand._forward.destinations.webhook import Webhook
from evenhand._forward.state import open_state
from evenhand_server.boards import schema
from evenhand_server.boards.database import Database
from tests.support.boards import undated
from tests.support.cluster import eventually
from tests.support.endpoint import answers
from tests.support.postgres import program

HERE = Path(__file__).parent
CENTURY = 3e9
# The commits whose code made the samples that are named after them.
RELEASES = ["76fb07b", "3418681"]


def restore(cluster, sample):
    for key, dump in json.loads((HERE / sample).read_text()).items():
        cluster.connect().restore(key, 0, base64.b64decode(dump))


@pytest.mark.slow
def test_redis_version_1(cluster):
    """A finished job and a queued one, each on three votes: `new` wins two, `old` one."""
    restore(cluster, "redis-1.json")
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


@pytest.mark.slow
def test_a_job_that_was_stored_before_both_bad_was_read_keeps_its_request_id(cluster):
    def fit(**more):
        return eh.Fit(eh.Comparisons(["new"] * 2, ["old"] * 2, [0.5, 0.5], **more))

    with cluster.gateway().client() as client:
        earlier = client.submit(fit(), request_id="earlier")
        assert client.submit(fit(both_bad=[1, 0]), request_id="earlier").id == earlier.id
        client.submit(fit(both_bad=[1, 0]), request_id="later")
        with pytest.raises(eh.InputError, match="other content"):
            client.submit(fit(both_bad=[1, 1]), request_id="later")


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


def restored_boards(request, kind, sample):
    """A new database that holds the sample."""
    if kind == "sqlite":
        folder = request.getfixturevalue("tmp_path_factory").mktemp(sample)
        return shutil.copy(HERE / f"{sample}.sqlite", folder)
    database = request.getfixturevalue("postgres").new_database()
    restore = [program("psql"), "-v", "ON_ERROR_STOP=1", "-f", HERE / f"{sample}.sql", database]
    subprocess.run(restore, check=True, capture_output=True)
    return database


def all_events(database, count, after=eh.BEGINNING):
    stream = watch_boards(LocalTransport(database), after, [*CHANGES, *OUTCOMES])
    return list(islice(stream, count))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_boards_version_2(request, kind):
    """Two boards that were written in turns, before events had one order."""
    database = restored_boards(request, kind, "boards-2")
    events = all_events(database, 6)
    assert ", ".join(f"{event.board} {event.kind}" for event in events) == (
        "chat settings, code batch, chat batch, chat result, chat decision, code settings"
    )
    assert events == all_events(restored_boards(request, kind, "boards-2"), 6)
    chat = eh.open_board("chat", database)
    assert [(e.board, e.id) for e in chat.history()] == [
        ("chat", e.id) for e in events if e.board == "chat"
    ]
    change = chat.set(ridge=2)
    assert all_events(database, 1, events[-1].cursor)[0].id == change.id


def test_the_migration_includes_what_an_older_writer_is_still_writing(request):
    database = restored_boards(request, "postgres", "boards-2")
    with ThreadPoolExecutor() as threads, psycopg.connect(database) as older:
        older.execute("SELECT * FROM alembic_version")  # As each of its writes begins.
        migrating = threads.submit(Database, database)
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
        eventually(lambda: migrating.done() or older.execute(waiting).fetchone()[0])
        older.execute(
            "INSERT INTO board_events SELECT board_id, 5, kind, revision, NULL, data "
            "FROM board_events WHERE kind = 'decision'"
        )
    with migrating.result().reading() as sql:
        assert len(sql.execute(schema.feed.select()).all()) == 7


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_boards_version_1(request, kind):
    """Three batches, the second retracted. A gate and a pin follow the first. A refit is owed."""
    database = restored_boards(request, kind, "boards-1")
    board = eh.open_board("chat", database)
    first = eh.Comparisons(["new"] * 100, ["old"] * 100, [1] * 80 + [0] * 20, prompt_id=range(100))
    assert board.add(first, request_id="first").number == 1
    assert (undated(board.export(batch=1)), len(board.export(batch=2)), len(board.export())) == (
        first,
        4,
        104,
    )
    rates = {
        row.model: (row.vs_baseline.estimate, row.pinned) for row in board.result().leaderboard
    }
    assert rates["new"] == (pytest.approx(0.8, abs=1e-4), True)
    assert rates["third"] == (pytest.approx(0.25, abs=1e-4), False)
    history = board.history()
    assert " ".join(event.kind for event in history) == (
        "settings batch result decision pin batch retraction batch result"
    )
    assert {each.timestamp() for each in board.export(batch=1).to_pandas().time} == {
        history[1].time.ToMicroseconds() / 1e6
    }
    assert (history[3].decision.decision, history[3].labels) == ("pass", {"release": "1"})
    assert next(board.watch(after=history[2].cursor)) == history[3]
    assert [event.id for event in all_events(database, 9)] == [event.id for event in history]


def test_votes_and_sheets_that_were_made_from_a_log_still_meet_its_prompts():
    """Their prompt ids held each sample's place in the run, and today's do not."""
    logs = sorted((HERE.parent / "files/tool_logs/inspect").glob("*.json"))
    rows = eh.read(logs, HERE / "votes-1-inspect.csv", HERE / "sheet-1-inspect.csv").to_pandas()
    assert rows.prompt_id.nunique() == 4
    assert (rows.judge == "human").sum() == 2


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_the_jobs_that_a_release_left_end_well_and_keep_their_request_ids(cluster, release):
    """Four are done, one was running when its worker was killed, and the rest are queued."""
    restore(cluster, f"redis-1-{release}.json")
    votes = eh.read(HERE / "votes-for-jobs.csv")
    tasks = {
        "fit": eh.Fit(votes, baseline="old"),
        "categories": eh.Fit(votes, baseline="old", by_category=True),
        "audit": eh.Audit(votes),
        "arbitration": eh.Arbitrate(votes),
        "running": eh.Fit(votes, steps=20_000, learning_rate=1e-5),
        "queued": eh.Fit(votes, controls=["position" if release == RELEASES[0] else "citations"]),
    }
    if release != RELEASES[0]:
        tasks["scores"] = eh.Fit(eh.read(HERE / "scores-for-jobs.csv"))
    cluster.worker()
    with cluster.gateway(queue_seconds=CENTURY, result_seconds=CENTURY).client() as client:
        stored = {job.message.request_id: job.id for job in client.jobs()}
        assert stored.keys() == tasks.keys()
        for name, task in tasks.items():
            job = client.submit(task, request_id=name)
            assert (job.id, job.result(120).votes) == (stored[name], len(task.votes))
        saved = eh.FitResult.from_json((HERE / f"results-{release}-fit.json").read_text())
        assert client.job(stored["fit"]).result().leaderboard == saved.leaderboard
        with pytest.raises(eh.InputError, match="other content"):
            client.submit(
                eh.Fit(eh.read(votes.to_pandas()[::-1]), baseline="old"), request_id="fit"
            )


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("fit", eh.FitResult),
        ("categories", eh.FitResult),
        ("audit", eh.AuditResult),
        ("arbitration", eh.ArbitrationResult),
    ],
)
def test_result_files_open_whole(release, name, kind):
    def is_within(part, whole):
        if isinstance(part, dict):
            return all(is_within(value, whole[key]) for key, value in part.items())
        if isinstance(part, list):
            return len(part) == len(whole) and all(map(is_within, part, whole))
        return part == whole

    text = (HERE / f"results-{release}-{name}.json").read_text()
    result = kind.from_json(text)
    assert is_within(json.loads(text), json.loads(result.to_json()))
    assert "160 votes" in repr(result)


@pytest.mark.parametrize("options", [{}, {"anytime": True}, {"by_category": True}])
def test_a_result_without_the_gates_evidence_is_to_be_fitted_again(options):
    result = eh.FitResult.from_json((HERE / f"results-{RELEASES[0]}-categories.json").read_text())
    assert result.standing("new").vs_baseline.low > 0.5
    decision = eh.gate(result, "new", **options)
    assert (decision.decision, "fit the votes again" in decision.reason) == ("inconclusive", True)


def test_a_cache_of_an_endpoints_replies_serves_a_rerun_of_the_same_prompts(tmp_path, endpoint):
    given = [
        r | {"answer": f" I am {r['model']}. {r['answer']}\n", "category": "c"} for r in answers(2)
    ]
    with closing(sqlite3.connect(tmp_path / "replies.sqlite")) as cache:
        cache.executescript((HERE / "cache-1-endpoint.sql").read_text())
    then = endpoint.judge(base_url="http://127.0.0.1:18765/v1", parameters={"temperature": 0})
    assert len(eh.Panel([then], cache_dir=tmp_path).judge(given, max_calls=0)) == 4
    eh.Panel([endpoint.judge()]).judge(given)
    asked = json.loads((HERE / "cache-1-endpoint-prompts.json").read_text())
    assert sorted(request.prompt for request in endpoint.requests) == asked


def test_stored_boards_count_by_weight_and_know_their_batches_again(tmp_path):
    database = shutil.copy(HERE / "boards-1-weighted.sqlite", tmp_path)
    weighted, scores = (eh.open_board(name, database) for name in ("weighted", "scores"))
    assert weighted.status().votes == 3 * 160
    assert scores.add(eh.read(HERE / "scores-for-jobs.csv"), request_id="scores").number == 1
    assert scores.status().batches == 1


def test_policy_files_version_1():
    decision = eh.Policy.from_file(HERE / "policy-1.toml").gate(HERE / "../../examples/votes.csv")
    assert (decision.candidate, decision.baseline, decision.at_least) == ("sharp", "terse", 0.55)
    assert (decision.anytime, decision.allowed) == (True, ["STYLE"])
    settings = decision.settings
    assert (settings.length_shape, settings.controls.names) == ("linear", ["length", "position"])


def test_forwarders_state_version_1(tmp_path):
    """The same URLs must find their cursors, or those destinations would start at the present."""
    url = "http://127.0.0.1:8080/events"
    path = Path(shutil.copy(HERE / "forward-1.json", tmp_path))
    with open_state(path, "127.0.0.1:50051") as state:
        found = [
            (state.cursor(each.key, "job"), state.cursor(each.key, "board"))
            for each in (Webhook(url), Slack(url), Otlp(url))
        ]
    assert found == [
        (f"179859400000{n}-0", f"all-179859400000000{n}-5f1c0a9be3d{n}") for n in range(3)
    ]
