"""Prints each job's outcome, and resumes where it left off when it is started again.

Usage: python examples/monitor.py HOST:PORT CURSOR_FILE
"""

import sys
from pathlib import Path

import evenhand as eh

address, saved = sys.argv[1], Path(sys.argv[2])
cursor = saved.read_text() if saved.exists() else eh.BEGINNING

with eh.Client(address, retry_for=float("inf")) as client:
    for event in client.watch(after=cursor, states=[eh.JobState.SUCCEEDED, eh.JobState.FAILED]):
        job = event.job.message
        if event.summary is not None:
            codes = [warning.code for warning in event.summary.warnings]
            print(job.id, job.kind, f"{event.summary.votes} votes", *codes, flush=True)
        else:
            print(job.id, job.kind, event.state, job.failure.reason, flush=True)
        saved.write_text(event.cursor)
