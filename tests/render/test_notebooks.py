"""What IPython makes of the SDK's objects, as a browser shows it."""

import pytest
from IPython.core.interactiveshell import InteractiveShell

import evenhand as eh
from evenhand._api.notebooks import show_as_tables
from tests.support.boards import batch
from tests.support.pages import HOSTILE

pytestmark = pytest.mark.slow


@pytest.fixture
def formats(monkeypatch, tmp_path):
    """What a notebook is sent for an object. A user's formatter for lists was there before ours."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    formatter = InteractiveShell.instance().display_formatter
    formatter.active_types = formatter.format_types
    formatter.formatters["text/html"].for_type(list, lambda items: "theirs")
    show_as_tables()
    yield lambda shown: formatter.format(shown)[0]
    InteractiveShell.instance().restore_sys_module_state()
    InteractiveShell.clear_instance()


@pytest.fixture
def rows(formats, visit, tmp_path):
    """The rows of the first table that is shown for an object, by heading."""
    page = visit("about:blank")

    def read(shown):
        page.set_content(formats(shown)["text/html"])
        assert page.locator("img").count() == 0
        cells = "table => [...table.rows].map(row => [...row.cells].map(cell => cell.innerText))"
        header, *found = page.locator("table").first.evaluate(cells)
        return [dict(zip(header, row, strict=True)) for row in found]

    return read


def test_what_a_board_returns_is_a_small_table(client, formats, rows):
    board, name = client.board("notebook"), HOSTILE[0]
    assert rows(board.set(baseline="old"))[0]["Kind"] == "settings"
    assert rows(board.add(batch(0, 0.9, 100, candidate=name)))[0]["votes"] == "400"
    decision = board.gate(name, timeout=60)
    (row,) = rows(decision)
    assert (row["Candidate"], row["Decision"]) == (name, decision.decision)
    assert row["Beats baseline"] == f"{decision.vs_baseline.estimate:.1%}"
    assert formats(decision)["text/plain"].startswith(f"<Decision {decision.decision.upper()}: ")
    assert rows([decision, decision]) == [row, row]
    assert [each["name"] for each in rows(decision.checks)] == [c.name for c in decision.checks]

    history = board.history()
    assert [each["Kind"] for each in rows(history)] == [event.kind for event in history]
    assert rows(history[-1]) == rows(history[-1:]) == rows(history)[-1:]
    assert len(rows(history * 100)) == 41
    assert f"of {100 * len(history)}." in formats(history * 100)["text/html"]
    assert rows(board.status())[0]["Votes"] == "400"
    assert "notebook" in [each["Board"] for each in rows(client.boards())]
    result = board.result()
    assert [each["model"] for each in rows(result.leaderboard)] == [name, "old"]
    assert rows(result.standing("old"))[0]["model"] == "old"
    board.delete()


def test_jobs_their_events_workers_and_losses_are_small_tables(client, rows):
    labels = {"shown": "notebook"}
    events = client.watch(labels=labels, states=[eh.JobState.SUCCEEDED])
    job = client.submit(eh.Fit(batch(0)), labels=labels)
    event = next(events)
    for shown in (event, [event], job.status(), list(client.jobs(labels=labels))):
        assert [(row["Id"], row["State"]) for row in rows(shown)] == [(job.id, "succeeded")]
    assert [row["Name"] for row in rows(client.workers())] == [w.name for w in client.workers()]
    losses = eh.losses(batch(0), candidate="new", baseline="old")
    assert [row["Prompt id"] for row in rows(losses)] == [loss.prompt_id for loss in losses]


def test_other_lists_are_left_to_the_notebook(formats):
    effects = eh.run_local(eh.Fit(batch(0))).leaderboard
    for other in ([], [1, 2], [*effects, None]):
        assert formats(other)["text/html"] == "theirs"
