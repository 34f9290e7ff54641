"""Runs one fit for each line read, under any release: GRAPH MODELS VOTES [GATEWAY]."""

import sys

import evenhand as eh
from benchmarks.common import peak_megabytes
from tests.support.graphs import on_graph

graph, models, votes, *gateway = sys.argv[1:]
columns, _ = on_graph(graph, 0, int(models), int(votes))
run = eh.Client(*gateway).run if gateway else eh.run_local
if not gateway:
    import torch

    torch.set_num_threads(1)
for _ in sys.stdin:
    result = run(eh.Fit(eh.Comparisons(**columns)))
    assert result.converged
    assert result.summary.leaderboard[0].utility.HasField("low")
    print(0 if gateway else peak_megabytes(), flush=True)
