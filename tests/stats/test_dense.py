"""Dense linear algebra in strips gives LAPACK's answers, and can be stopped."""

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import evenhand as eh
from evenhand_server.stats import dense
from evenhand_server.stats.model import clusters, prompt_rows
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.monitor import Monitor, StoppedError
from evenhand_server.stats.solve.fit import fit
from evenhand_server.stats.solve.score_sums import sandwich_sums
from tests.support.simulation import arrays


@pytest.fixture
def narrow(monkeypatch):
    monkeypatch.setattr(dense, "STRIP_WORK", 1)
    monkeypatch.setattr(dense, "NARROWEST_STRIP", 8)


def positive_definite(size):
    x = torch.randn(size, 2 * size, dtype=torch.float64, generator=torch.manual_seed(size))
    return x @ x.T


@pytest.mark.parametrize("size", [0, 1, 8, 9, 61])
def test_strips_agree_with_single_calls(narrow, size):
    matrix, monitor = positive_definite(size), Monitor()
    right, factor = matrix.sin()[:, : size // 2], dense.cholesky(matrix, monitor)
    inverse, middle = matrix.inverse(), matrix.sin()
    for found, expected in [
        (dense.sandwich(inverse, middle.clone(), monitor), inverse @ middle @ inverse),
        (factor, torch.linalg.cholesky(matrix)),
        (dense.cholesky(matrix.clone(), monitor, overwrite=True), factor),
        (dense.cholesky_inverse(factor, monitor), matrix.inverse()),
        (dense.solve(matrix, right, monitor), torch.linalg.solve(matrix, right)),
        (dense.product(right.T, matrix, right, monitor=monitor), right.T @ matrix @ right),
    ]:
        torch.testing.assert_close(found, expected, rtol=1e-10, atol=1e-11)


def test_the_sandwich_keeps_its_digits_where_some_models_rest_on_the_ridge(narrow):
    a, b, y, (delta,) = arrays(0, 400, 60, 1)
    votes = Votes(60, *map(torch.from_numpy, (a, b, np.where(a < 5, 1, np.where(b < 5, 0, y)))))
    fitted, monitor = fit(votes, torch.from_numpy(delta)[None], ridge=1e-6), Monitor()
    _, hessian, middle = sandwich_sums(fitted.objective, None, fitted.optimum.theta)
    factor = dense.cholesky(hessian, monitor)
    inverse = dense.cholesky_inverse(factor, monitor)
    assert inverse.diagonal().max() > 1e4
    half = torch.linalg.solve(hessian, middle)
    expected = torch.linalg.solve(hessian, half.T)
    found = dense.sandwich(inverse, middle, monitor)
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("place", [0, 13, 29])
def test_a_matrix_that_is_not_positive_definite_has_no_factor_but_is_solved(narrow, place):
    matrix = positive_definite(30)
    matrix[place, place] = -1
    assert dense.cholesky(matrix, Monitor()) is None
    torch.testing.assert_close(dense.solve(matrix, matrix, Monitor()), torch.eye(30).double())


def test_a_stop_is_heard():
    with pytest.raises(StoppedError):
        dense.cholesky(positive_definite(3), Monitor(stopped=True))


class DenseWork(TorchFunctionMode):
    """Counts the multiplications in torch's matrix products, solves and factorisations."""

    most = since_check = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        given = [*args, *(kwargs or {}).values()] if "solve" in func.__name__ else args
        shapes = [a.shape for a in given if isinstance(a, torch.Tensor) and a.dim() == 2]
        name = func.__name__
        if name in ("mm", "matmul", "addmm", "addmm_") and len(shapes) > 1:
            self.since_check += shapes[-2].numel() * shapes[-1][1]
        elif any(word in name for word in ("cholesky", "solve", "inverse", "lu_factor")) and shapes:
            side = next(rows for rows, columns in shapes if rows == columns)
            self.since_check += side * min(shape.numel() for shape in shapes)
        self.most = max(self.most, self.since_check)
        return func(*args, **kwargs or {})


MODELS = 120


def task_of(name):
    count = 6_000
    a, b, y, _ = arrays(0, count, MODELS, 1)
    if name == "prompt_effects":
        a, b = np.maximum(a, 1), np.zeros_like(b)
    rows = np.tile(np.arange(count), 2)
    votes = eh.Comparisons(
        a[rows],
        b[rows],
        y[rows],
        prompt_id=rows % 300,
        judge=["j"] * count + ["people", "k", "k"] * (count // 3),
        num_models=MODELS,
    )
    if name == "audit":
        return eh.Audit(votes)
    if name == "pin":
        old = (a < MODELS // 4) & (b < MODELS // 4)
        earlier = eh.Comparisons(a[old], b[old], y[old], num_models=MODELS // 4)
        return eh.Fit(votes, pin=eh.run_local(eh.Fit(earlier)))
    options = {"gold": "people", "bootstrap": 100, "prompt_effects": True, "per_judge": False}
    return eh.Fit(votes, baseline=0, **{name: options[name]})


@pytest.mark.parametrize(
    "name", ["per_judge", "gold", "bootstrap", "prompt_effects", "pin", "audit"]
)
def test_no_job_does_a_whole_matrix_operation_between_two_checks(name, monkeypatch):
    task, counter = task_of(name), DenseWork()
    monkeypatch.setattr(dense, "STRIP_WORK", 8 * MODELS**2)
    monkeypatch.setattr(dense, "NARROWEST_STRIP", 1)
    monkeypatch.setattr(clusters, "CHUNK_WORK", 8 * MODELS**2)
    monkeypatch.setattr(prompt_rows, "MOST_TABLE_CELLS", 8 * MODELS)
    monkeypatch.setattr(Monitor, "check", lambda _: setattr(counter, "since_check", 0))
    with counter:
        eh.run_local(task)
    assert 0 < counter.most < MODELS**3 / 2
