"""Runs in arena-rank's own environment: one fit for each line read, answered by a line of JSON."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
from arena_rank.models.contextual_bradley_terry import ContextualBradleyTerry
from arena_rank.utils.data_utils import ContextualPairDataset

from benchmarks.common import extra_megabytes
from tests.support.simulation import arrays

jax.config.update("jax_enable_x64", True)


def prepare(votes, models, controls):
    a, b, y, columns = arrays(0, votes, models, controls)
    given = map(jnp.array, (np.stack([a, b], 1), y, columns.T, np.ones(votes)))
    dataset = ContextualPairDataset(list(map(str, range(models))), *given)

    def run():
        model = ContextualBradleyTerry(models, controls, reg=1e-10)
        found = model.compute_ratings_and_cis(dataset)
        found["variances"].block_until_ready()
        utility = np.array(model.params["ratings"])
        return np.r_[utility - utility.mean(), found["coeffs"]].tolist()

    return run


votes, models, controls = map(int, sys.argv[1:])
prepare(20_000, models, controls)()
run = prepare(votes, models, controls)
print(json.dumps(extra_megabytes(run)), flush=True)
for _ in sys.stdin:
    print(json.dumps(run()), flush=True)
