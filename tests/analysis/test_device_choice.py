"""Which device a job runs on."""

import pytest
import torch

import evenhand as eh
from evenhand.v1.comparisons_pb2 import Catalog
from evenhand.v1.tasks_pb2 import FitTask, Task
from evenhand_server.analysis.devices import choose_device, device_for_job


def test_a_gpu_that_torch_cannot_use_is_passed_over(monkeypatch, caplog):
    """A GPU that is listed but absent fails its first kernel, as an unsupported one would."""
    if torch.cuda.is_available():
        pytest.skip("this machine's GPU works")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    choose = choose_device.__wrapped__  # Past its cache, which other tests share.
    assert choose("auto").type == "cpu"
    assert "so the CPU is used" in caplog.text
    with pytest.raises(eh.InputError, match="torch cannot run on cuda:0"):
        choose("cuda")


def test_auto_keeps_only_small_jobs_on_the_cpu():
    def device(name, votes, **options):
        return device_for_job(name, Task(fit=FitTask(**options)), Catalog(vote_count=votes))

    assert device("auto", 10_000) == "cpu"
    assert device("auto", 10**6) == device("auto", 10_000, bootstrap=100) == "auto"
    assert device("cuda", 10) == "cuda"
