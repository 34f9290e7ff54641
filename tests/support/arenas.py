"""A live arena's votes, and the same votes filtered without Evenhand."""

import json
from datetime import UTC, datetime

import numpy as np

import evenhand as eh
from tests.support.simulation import sigmoid

DAY = 86_400
START = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
SELECTION = {
    "since": "2026-03-01",
    "until": "2026-05-31",
    "exclude_model": ["m3"],
    "exclude_judge": ["retired"],
    "exclude_voter": ["v1", "v7"],
}


def arena(count, models=6, voters=50, seed=0):
    """Columns for six months of votes in order of time. The model `early` leaves after one."""
    random = np.random.default_rng(seed)
    time = np.sort(START + random.integers(181 * DAY, size=count)).astype(float)
    a = random.integers(models, size=count)
    b = (a + random.integers(1, models, size=count)) % models
    a = np.where((time < START + 30 * DAY) & (random.random(count) < 0.3), models, a)
    names = np.array([*(f"m{n}" for n in range(models)), "early"])
    strength, delta = random.normal(0, 0.4, models + 1), random.normal(0, 300, count).round()
    chance = sigmoid(strength[a] - strength[b] + delta / 600)
    return {
        "model_a": names[a],
        "model_b": names[b],
        "outcome": (random.random(count) < chance).astype(float),
        "length_difference": delta,
        "prompt_id": np.arange(count) // 2,
        "judge": random.choice(["web", "app", "retired"], count, p=[0.5, 0.4, 0.1]),
        "voter": np.char.add("v", random.integers(voters, size=count).astype(str)),
        "time": time,
    }


def kept_by_hand(columns):
    """The rows that `SELECTION` keeps."""
    day = (columns["time"] - START) // DAY
    kept = (day >= 59) & (day <= 150) & (columns["judge"] != "retired")
    kept &= (columns["model_a"] != "m3") & (columns["model_b"] != "m3")
    return kept & (columns["voter"] != "v1") & (columns["voter"] != "v7")


def rows_of(columns, which=slice(None)):
    return eh.Comparisons(**{name: column[which] for name, column in columns.items()})


def figures_of(result):
    """A result's JSON, without what says how its votes were selected."""

    def without_selection(message):
        return {key: value for key, value in message.items() if key not in (*SELECTION, "left_out")}

    return json.dumps(json.loads(result.to_json(), object_hook=without_selection))
