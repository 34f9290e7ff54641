"""Runs Inspect with its mock model on set-ups that are easy to misread, and writes the logs here.

There are twelve questions. Unless a set-up says otherwise, "old" gets the first three right, and
"new" the first nine.
"""

import os
import re
import tempfile
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, choice, match, model_graded_qa, scorer
from inspect_ai.solver import generate, multiple_choice

HERE = Path(__file__).resolve().parent
QUESTIONS, RIGHT = 12, {"old": 3, "new": 9}
SEEDS = {"old": 1, "new": 2}


def mock(name, reply):
    """`reply` takes the question's number and the whole prompt."""

    def respond(messages, *_):
        text = messages[-1].text
        output = ModelOutput.from_content(name, reply(int(re.search(r"item (\d+)", text)[1]), text))
        output.usage = ModelUsage()  # Or Inspect downloads a tokenizer to count with.
        return output

    return get_model(f"mockllm/{name}", custom_outputs=respond, memoize=False)


def questions(**more):
    return MemoryDataset([Sample(f"Code of item {n}?", **more) for n in range(QUESTIONS)])


def fail(*_):
    raise ConnectionError("the mock model is down")


def save(file, model, dataset, scorers, solver=None, task="codes", epochs=None, **options):
    task = inspect_ai.Task(
        dataset, solver=solver or generate(), scorer=scorers, name=task, epochs=epochs
    )
    [log] = inspect_ai.eval(
        task, model=model, max_samples=1, fail_on_error=False, display="none", **options
    )
    for sample in log.samples:  # Tracebacks name the folders of the computer that ran it.
        for holder in (
            sample.error,
            *sample.events,
            *(getattr(e, "error", 0) for e in sample.events),
        ):
            if getattr(holder, "traceback", None):
                holder.traceback = holder.traceback_ansi = ""
    (HERE / f"{file}.eval").unlink(missing_ok=True)
    write_eval_log(log, HERE / f"{file}.eval")


@scorer(metrics=[accuracy()])
def unit_tests():
    async def score(state, target):
        return Score(value=state.output.completion == target.text)

    return score


def shuffled(name):
    """Rows and choices in another order for each model, under one model's name and two tasks'."""
    dataset = questions(choices=["good", "bad", "worse", "worst"], target="A")
    dataset.shuffle(SEEDS[name])
    dataset.shuffle_choices(SEEDS[name])

    def reply(n, text):
        return "ANSWER: " + re.search(rf"(\w)\) {'good' if n < RIGHT[name] else 'bad'}", text)[1]

    save(
        f"shuffled_{name}", mock("one", reply), dataset, choice(), multiple_choice(), f"{name}_task"
    )


def rambling(name):
    """ "new" is right more often, and "old" rambles where it is wrong."""

    def reply(n, _):
        return "ok" if n < RIGHT[name] else "so " * (40 + n if name == "old" else n) + "no"

    save(f"rambling_{name}", mock(name, reply), questions(target="ok"), [match(), unit_tests()])


def best_of_three(name):
    """ "new" is right once in three tries on every question, and "old" always on half of them."""
    tries = dict.fromkeys(range(QUESTIONS), 0)

    def reply(n, _):
        tries[n] += 1
        return "ok" if (tries[n] == 2 if name == "new" else n < QUESTIONS / 2) else "no"

    epochs = inspect_ai.Epochs(3, ["max", "mean"])
    save(f"best_{name}", mock(name, reply), questions(target="ok"), match(), epochs=epochs)


def graded(name):
    """Both are always right. For "old", the grader is down twice and gives no grade twice, and the
    model itself fails once."""

    def grade(n, _):
        return "GRADE: C" if name == "new" or n > 3 else fail() if n < 2 else "Hard to say."

    def reply(n, _):
        return fail() if (name, n) == ("old", 4) else "ok" + "!" * (n if name == "new" else 5)

    grader = model_graded_qa(model=mock("grader", grade))
    save(f"graded_{name}", mock(name, reply), questions(target="ok"), grader)


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)  # A log records the folder and the repository that it was made in.
    for name in RIGHT:
        for run in (shuffled, rambling, best_of_three, graded):
            run(name)
    save("all_failed", mock("new", fail), questions(target="ok")[:2], match())
