"""What judging spends: calls until a decision."""

import logging
import statistics
import tempfile

import evenhand as eh
from benchmarks.common import Scorecard
from tests.support.endpoint import graded, prefers_good

RUNS = 100
logging.getLogger("evenhand").setLevel(logging.ERROR)  # Every run would warn of a weak panel.
JUDGE = eh.Judge("j", function=prefers_good)


def share_of_calls(seed, folder):
    given = graded({"all": 0.7}, 1000, seed)
    panel = eh.Panel([JUDGE], cache_dir=folder)
    return (
        len(panel.judge(given, until_decided=True, candidate="new", baseline="old", seed=seed))
        / 2000
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Scorecard() as card:
        shares = [share_of_calls(seed, folder) for seed in range(RUNS)]
        figure = f"mean {statistics.mean(shares):.1%}, at most {max(shares):.1%}"
        card.add("Calls until a 70% candidate is decided", figure, "25%", max(shares) <= 0.25)
