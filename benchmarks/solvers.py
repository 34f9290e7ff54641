"""Each contender, prepared on the same seeded votes so that only its solve is timed.

Each returns centred utilities followed by coefficients. Peers are imported on use.
"""

import json
import subprocess
from contextlib import contextmanager

import numpy as np
import torch

from benchmarks.common import ROOT
from evenhand_server.stats import length_debiased_fit
from evenhand_server.stats.intervals.uncertainty import find_intervals
from evenhand_server.stats.model.votes import Votes
from evenhand_server.stats.solve.fit import fit

RIDGE = 1e-4


def ours(data, models, device="cpu", intervals=True, bootstrap=0):
    a, b, y, columns = (torch.from_numpy(array).to(device) for array in data)

    @torch.inference_mode()
    def run():
        fitted = fit(
            Votes(models, a, b, y), columns, ridge=RIDGE, for_sandwich=intervals and not bootstrap
        )
        if not intervals:
            return fitted.parameters.cpu().numpy()
        found = find_intervals(fitted, bootstrap=bootstrap)
        found.rank_ranges()
        return torch.stack(found.parameters()[: 2 if bootstrap else 1]).cpu().numpy().squeeze()

    return run


def our_descent(data, models, steps, device="cpu"):
    a, b, y, (delta,) = (torch.from_numpy(array).to(device) for array in data)
    return lambda: (
        length_debiased_fit(models, a, b, delta, y, steps, 0.5)["debiased_probabilities"]
        .cpu()
        .numpy()
    )


def plain_descent(data, models, steps):
    a, b, y, (delta,) = map(torch.from_numpy, data)
    a, b = a.long(), b.long()

    def run():
        u, beta = y.new_zeros(models), y.new_zeros(())
        for _ in range(steps):
            residual = (torch.sigmoid(u[a] - u[b] + beta * delta) - y) / len(y)
            u = u - 0.5 * y.new_zeros(models).index_add_(0, a, residual).index_add_(0, b, -residual)
            u, beta = u - u.mean(), beta - 0.5 * residual @ delta
        return torch.sigmoid(u[a] - u[b]).numpy()

    return run


def scikit_learn(data, models, bootstrap=0):
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    a, b, y, columns = data
    one_hot = sparse.eye(models, format="csr")
    design = sparse.hstack([one_hot[a] - one_hot[b], sparse.csr_matrix(columns.T)], "csr")

    def run():
        model = LogisticRegression(
            solver="newton-cholesky", tol=1e-8, C=1 / RIDGE, fit_intercept=False, warm_start=True
        )
        optimum = model.fit(design, y).coef_.copy()
        if not bootstrap:
            return optimum[0]
        # The draws that Evenhand makes, so that the two answers can be compared.
        generator, replicates = torch.Generator().manual_seed(0), []
        for _ in range(bootstrap):
            drawn = torch.randint(len(y), (len(y),), generator=generator).bincount(minlength=len(y))
            model.coef_ = optimum.copy()
            replicates.append(model.fit(design, y, drawn.numpy()).coef_[0].copy())
        return np.stack([optimum[0], np.std(replicates, axis=0, ddof=1)])

    return run


def evalica_bradley_terry(data, models):
    import evalica
    import pandas as pd

    a, b, y, _ = data
    xs, ys, index = a.tolist(), b.tolist(), pd.Index(range(models))
    winners = [evalica.Winner.X if won else evalica.Winner.Y for won in y]

    def run():
        utility = np.log(
            evalica.bradley_terry(xs, ys, winners, index).scores.sort_index().to_numpy()
        )
        return utility - utility.mean()

    return run


@contextmanager
def arena_rank(python, *shape):
    """Its solve, and the extra megabytes that its first solve took."""
    command = [python, "-m", "benchmarks.arena_rank_peer", *map(str, shape)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT
    ) as peer:

        def run():
            print(file=peer.stdin, flush=True)
            return np.array(json.loads(peer.stdout.readline()))

        yield run, json.loads(peer.stdout.readline())
