"""Runs Inspect (inspect-ai 0.3.298) with a mock model, and writes the logs beside this file.

One model answers 80 sums, before and after a change to its system prompt. Its replies are made up:
after the change it is right more often, and about as likely to show its working. The trial logs are
of the first ten sums only.
"""

import os
import random
import shutil
import tempfile
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, match, scorer
from inspect_ai.solver import generate, system_message

HERE = Path(__file__).resolve().parent
SUMS = [(17 + 3 * n, 48 + 7 * n) for n in range(80)]
# Each run's system prompt, and its chance of a right answer.
RUNS = {"before": ("Be brief.", 0.55), "after": ("Check your answer.", 0.85)}
SHOWS_WORKING = 0.95


@scorer(metrics=[accuracy()])
def shows_working():
    async def score(state, target):
        return Score(value="=" in state.output.completion)

    return score


def mock(name, chance_right):
    def reply(messages, *_):
        question = messages[-1].text
        terms = question.removeprefix("What is ").removesuffix("?")
        draw = random.Random(f"{name} {question}").random
        total = sum(map(int, terms.split("+"))) + (0 if draw() < chance_right else 10)
        text = f"{terms} = {total}" if draw() < SHOWS_WORKING else str(total)
        output = ModelOutput.from_content("assistant", text)
        output.usage = ModelUsage()  # Or Inspect downloads a tokenizer to count with.
        return output

    return get_model("mockllm/assistant", custom_outputs=reply, memoize=False)


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)  # A log records the folder and the repository that it was made in.
    for name, (prompt, chance_right) in RUNS.items():
        for file, limit in ((name, None), (f"trial_{name}", 10)):
            task = inspect_ai.Task(
                [Sample(f"What is {a} + {b}?", target=str(a + b)) for a, b in SUMS],
                solver=[system_message(prompt), generate()],
                scorer=[match(), shows_working()],
                name="sums",
            )
            model = mock(name, chance_right)
            [log] = inspect_ai.eval(task, model=model, limit=limit, display="none")
            shutil.copy(log.location, HERE / f"{file}.eval")
