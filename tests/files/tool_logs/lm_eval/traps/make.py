"""Runs lm-evaluation-harness with its dummy model, and writes the logs into a folder beside this.

`make.py shuffled` has other orders of rows and choices for each model. `make.py unnamed_filters`
has two filters, and needs version 0.4.3, whose rows do not name theirs.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

(KIND,) = sys.argv[1:]
HERE = Path(__file__).resolve().parent / KIND
# In version 0.4.3 the dummy model cannot write, so it is given the later versions' one word.
HARNESS = """
from lm_eval.__main__ import cli_evaluate
from lm_eval.models.dummy import DummyLM
DummyLM.generate_until = lambda self, requests, **_: ["lol"] * len(requests)
cli_evaluate()
"""
SETTINGS = {
    "shuffled": {
        "output_type": "multiple_choice",
        "doc_to_choice": "choices",
        "doc_to_target": "label",
        "metric_list": [{"metric": "acc"}],
    },
    "unnamed_filters": {
        "output_type": "generate_until",
        "doc_to_target": "laugh",
        "metric_list": [{"metric": "exact_match"}],
        "filter_list": [
            {"name": "plain", "filter": [{"function": "take_first"}]},
            {"name": "upper", "filter": [{"function": "uppercase"}, {"function": "take_first"}]},
        ],
    },
}


def documents(luck):
    for n in luck.sample(range(6), 6):
        choices = luck.sample([str(2 * n), "none", "a hundred"], 3)
        row = {"question": f"{n} + {n} =", "laugh": "lol" if n else "LOL"}
        yield (
            row | {"choices": choices, "label": choices.index(str(2 * n))}
            if KIND == "shuffled"
            else row
        )


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    Path("tasks").mkdir()
    task = {
        "task": "sums",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "sums.jsonl"}},
        "test_split": "test",
        "doc_to_text": "question",
    }
    Path("tasks/sums.yaml").write_text(json.dumps(task | SETTINGS[KIND]))
    for seed, model in enumerate(["old", "new"]):
        rows = documents(random.Random(seed))
        Path("sums.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        flags = f"--model dummy --model_args model=made-up/{model} --seed {seed} --log_samples"
        flags += " --include_path tasks --tasks sums --output_path out"
        subprocess.run(
            [sys.executable, "-c", HARNESS, *flags.split()],
            env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"},
            check=True,
        )
    for path in Path("out").glob("*/results_*.json"):
        results = json.loads(path.read_text().replace(f"{scratch}/", ""))
        results.pop("pretty_env_info", None)  # It describes the computer.
        path.write_text(json.dumps(results, indent=2))
    shutil.rmtree(HERE, ignore_errors=True)
    shutil.copytree("out", HERE)
