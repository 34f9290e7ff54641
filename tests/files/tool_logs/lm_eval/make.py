"""Runs lm-evaluation-harness with its dummy model, and writes the logs beside this file."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The dummy model gives random likelihoods, and always writes "lol".
SEEDS = {"old": 1, "new": 2}
SUMS = [
    {"question": f"{n} + {n} =", "choices": [str(2 * n), "1", "a hundred"], "label": 0}
    for n in range(1, 7)
]
LAUGHS = [{"question": "Laugh.", "answer": "lol"}, {"question": "Shout.", "answer": "LOL"}]
TASKS = {
    "sums": {
        "output_type": "multiple_choice",
        "doc_to_choice": "choices",
        "doc_to_target": "label",
        "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
    },
    "laughs": {
        "output_type": "generate_until",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "exact_match"}, {"metric": "bleu"}],
        "filter_list": [
            {"name": "plain", "filter": [{"function": "take_first"}]},
            {"name": "upper", "filter": [{"function": "uppercase"}, {"function": "take_first"}]},
        ],
    },
    "words": {
        "output_type": "loglikelihood",
        "doc_to_target": "answer",
        "metric_list": [{"metric": "perplexity"}, {"metric": "acc"}],
    },
}

with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    Path("tasks").mkdir()
    for task, settings in TASKS.items():
        rows = SUMS if task == "sums" else LAUGHS
        Path(f"{task}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        shared = {
            "task": task,
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": f"{task}.jsonl"}},
            "test_split": "test",
            "doc_to_text": "question",
        }
        Path(f"tasks/{task}.yaml").write_text(json.dumps(shared | settings))
    for model, seed in SEEDS.items():
        flags = f"--model dummy --model_args model=made-up/{model} --seed {seed} --log_samples"
        flags += f" --include_path tasks --tasks {','.join(TASKS)} --output_path out"
        subprocess.run(
            [sys.executable, "-m", "lm_eval", *flags.split()],
            env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"},
            check=True,
        )
    for folder in Path("out").iterdir():
        for path in folder.glob("results_*.json"):
            results = json.loads(path.read_text().replace(f"{scratch}/", ""))
            results.pop("pretty_env_info", None)  # It describes the computer.
            path.write_text(json.dumps(results, indent=2))
        shutil.rmtree(HERE / folder.name, ignore_errors=True)
        shutil.copytree(folder, HERE / folder.name)
