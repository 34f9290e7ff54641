"""How long a gate's small job waits behind twenty of a million votes, on one worker."""

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support.cluster import Cluster
from tests.support.jobs import votes, wait_until_running

if __name__ == "__main__":
    with Scorecard() as card, Cluster() as cluster, cluster.gateway().client() as client:
        task = eh.Fit(votes(1_000_000, 200))
        large = [client.submit(task) for _ in range(20)]
        cluster.worker()
        wait_until_running(large[1])
        small = client.submit(eh.Fit(votes(1000)))
        for job in (small, *large):
            job.result(300)
        created, started = (
            getattr(small.status().message, name).ToMilliseconds()
            for name in ("create_time", "start_time")
        )
        ends = [job.status().message.finish_time.ToMilliseconds() for job in large]
        ahead = sum(created < end <= started for end in ends)
        figure = f"{ahead}, in {started - created} ms; the last ended after {ends[-1] - created} ms"
        card.add("Large jobs that ended while the small one waited", figure, "1", ahead <= 1)
