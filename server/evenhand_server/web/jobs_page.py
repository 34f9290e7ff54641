"""The page of jobs, pools and workers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from evenhand._core.text import counted
from evenhand._core.wire.protocol import JobState
from evenhand._render.pages.page import Page
from evenhand._render.tables.job_tables import jobs_table, workers_table
from evenhand._render.tables.table import TextTable
from evenhand.v1.jobs_pb2 import Job, Worker
from evenhand_server.store.census import MOST_COUNTED, Entry
from evenhand_server.web.frame import Choice, Choices, pager, url

STATES = {state.name.lower(): state for state in JobState}
POOLS = ("cpu", "gpu")
LATEST_FAILURES = 3


class Query(NamedTuple):
    """Selects the jobs in a state and a pool that are older than the id `before`."""

    state: str = ""
    pool: str = ""
    before: str = ""

    @property
    def url(self) -> str:
        return url("/jobs", **self._asdict())

    def select(self, entries: Sequence[Entry]) -> list[str]:
        state = STATES.get(self.state)
        return [
            each.id
            for each in entries
            if state in (None, each.state)
            and self.pool in ("", each.pool)
            and (not self.before or each.id < self.before)
        ]


class JobsView(NamedTuple):
    """All that the page shows. `older` is how many more jobs the query selects."""

    query: Query
    counts: Counter[tuple[JobState, str]]
    jobs: Sequence[Job]
    older: int
    failures: Sequence[Job]
    workers: Sequence[Worker]

    def total(self, state: str = "", pool: str = "") -> int:
        wanted = STATES.get(state)
        return sum(
            n for (s, p), n in self.counts.items() if wanted in (None, s) and pool in ("", p)
        )


def jobs_page(view: JobsView) -> Page:
    query, total = view.query, view.total()
    matching = view.total(query.state, query.pool)
    last = matching - view.older
    jobs = replace(
        _table("Jobs", view.jobs),
        note=f"{last - len(view.jobs) + 1:,} to {last:,} of {matching:,}, newest first.",
    )
    older = query._replace(before=view.jobs[-1].id).url if view.older and view.jobs else ""
    blocks = [
        _pools(view),
        _table("The latest failures", view.failures),
        _filters(view),
        jobs,
        *pager(query._replace(before="").url if query.before else "", older),
        replace(workers_table(view.workers), title="Workers"),
    ]
    parts = ", ".join(f"{view.total(name):,} {name}" for name in STATES if view.total(name))
    about = counted(total, "job") + (parts and f": {parts}")
    about += f". {counted(len(view.workers), 'live worker')}."
    if total >= MOST_COUNTED:
        about += " Older jobs are not counted; evenhand jobs lists them."
    shown = [block for block in blocks if not isinstance(block, TextTable) or block.rows]
    return Page("Jobs and workers", about, blocks=shown, notice=_notice(view))


def _notice(view: JobsView) -> str:
    if not view.workers:
        return "No worker is running, so jobs and refits wait."
    served = {worker.pool for worker in view.workers}
    return " ".join(
        f"No {pool.upper()} worker is running, so that pool cannot start its {counted(n, 'job')}."
        for pool in POOLS
        if pool not in served and (n := view.total("queued", pool))
    )


def _table(title: str, jobs: Sequence[Job]) -> TextTable:
    """The jobs, without the columns that are empty."""
    whole = jobs_table(jobs)
    cells = zip(*whole.rows, strict=True)
    columns = {name: own for name, own in zip(whole.header, cells, strict=False) if any(own)}
    failed = {n for n, job in enumerate(jobs) if job.HasField("failure")}
    return TextTable.of_columns(
        title, columns, [n for n in columns if n != "Votes"], flagged=failed
    )


def _pools(view: JobsView) -> TextTable:
    workers = Counter(worker.pool for worker in view.workers)
    columns = {"Pool": list(POOLS), "Workers": [f"{workers[pool]:,}" for pool in POOLS]}
    for state in STATES:
        columns[state.capitalize()] = [f"{view.total(state, pool):,}" for pool in POOLS]
    stuck = {n for n, pool in enumerate(POOLS) if view.total("queued", pool) and not workers[pool]}
    return TextTable.of_columns("Pools", columns, ["Pool"], flagged=stuck)


def _filters(view: JobsView) -> Choices:
    state, pool, _ = view.query
    items = [
        Choice(
            f"{(name or 'all').capitalize()} {view.total(name, pool):,}",
            Query(name, pool).url,
            is_chosen=name == state,
            is_alarming=name == "failed" and view.total(name, pool) > 0,
        )
        for name in ("", *STATES)
    ]
    for name in POOLS:
        to = Query(state, "" if name == pool else name).url
        items.append(Choice(f"{name.upper()} pool {view.total(state, name):,}", to, name == pool))
    return Choices("Filter", items)
