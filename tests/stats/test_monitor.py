"""A stop reaches the functions that take no monitor."""

import pytest
import torch

from evenhand_server.analysis import run
from evenhand_server.stats.monitor import Monitor, StoppedError, monitored_by
from evenhand_server.stats.tensors import renumber, sum_by
from tests.support.jobs import quick

KEYS = torch.arange(4)


@pytest.mark.parametrize("step", [lambda: renumber(KEYS), lambda: sum_by(KEYS, KEYS, 4)])
def test_a_pass_over_the_votes_hears_the_stop_of_its_own_job_only(step):
    with pytest.raises(StoppedError), monitored_by(Monitor(stopped=True)):
        step()
    step()


def test_a_job_is_run_under_its_monitor(monkeypatch):
    task, catalog, columns = quick()._payload()
    monkeypatch.setitem(run._RUNNERS, "fit", lambda *_: renumber(KEYS))
    with pytest.raises(StoppedError):
        run.analyse(task, catalog, columns, "cpu", Monitor(stopped=True))
