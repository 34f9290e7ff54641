"""Writes examples/votes.csv: simulated votes in which a wordy model has a false lead.

`sharp` is truly best, but both judges like long answers and the first answer shown, and `wordy`
writes the longest. Each judge also leans towards its own vendor's model.
"""

import csv
from itertools import permutations
from pathlib import Path

import numpy as np

# Each model's true utility and typical length.
MODELS = {"sharp": (0.6, 900), "steady": (0.1, 1000), "wordy": (-0.1, 1800), "terse": (-0.6, 700)}
KIN = {"acme-judge": "sharp", "bolt-judge": "wordy"}
PER_CHARACTER, FIRST_SHOWN, OWN_FAMILY = 0.0015, 0.3, 0.5

random = np.random.default_rng(0)
with Path(__file__).with_name("votes.csv").open("w", newline="") as file:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["prompt_id", "model_a", "model_b", "judge", "outcome", "length_a", "length_b"])
    for prompt in range(80):
        quality = {model: random.normal(utility, 0.4) for model, (utility, _) in MODELS.items()}
        length = {
            model: int(random.lognormal(0, 0.4) * mean) for model, (_, mean) in MODELS.items()
        }
        for a, b in permutations(MODELS, 2):
            for judge, kin in KIN.items():
                bias = PER_CHARACTER * (length[a] - length[b]) + FIRST_SHOWN
                bias += OWN_FAMILY * ((a == kin) - (b == kin))
                margin = quality[a] - quality[b] + bias + random.logistic()
                outcome = 0.5 if abs(margin) < 0.2 else int(margin > 0)
                writer.writerow([prompt, a, b, judge, outcome, length[a], length[b]])
