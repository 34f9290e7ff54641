"""What the service adds to a large fit: the upload, Redis and the download."""

import numpy as np

from benchmarks.workloads import MILLION, MODELS, against, fitting
from tests.support.cluster import Cluster
from tests.support.simulation import arrays


def five_million_with_prompts(card, _):
    data = arrays(0, 5 * MILLION, MODELS, 1)
    ids = np.random.default_rng(0).integers(500_000, size=5 * MILLION)
    with Cluster() as cluster, cluster.gateway().client() as client:
        cluster.worker("--device", "cpu").ready()
        remote, local = fitting(data, client.run, prompt_id=ids), fitting(data, prompt_id=ids)
        work = "5M votes, 500k prompts, through client.run"
        against(card, work, remote, local, "run_local", 1.9, rounds=5)


PARTS = (five_million_with_prompts,)
