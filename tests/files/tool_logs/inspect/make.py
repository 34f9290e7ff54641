"""Runs Inspect with its mock model, and writes the logs beside this file."""

import os
import shutil
import tempfile
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.log import write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes, match
from inspect_ai.solver import generate, system_message

HERE = Path(__file__).resolve().parent
CAPITALS = {"France": "Paris", "Peru": "Lima", "Kenya": "Nairobi", "Norway": "Oslo"}
# None makes the model fail. With two epochs, the second gives the second four replies.
REPLIES = {
    "old": ["Paris", "Cusco", "Nairobi, I think", "Bergen", "Lyon", "Lima", "Mombasa", None],
    "new": ["Paris", "Lima", "Mombasa", "Oslo", "Paris", "Lima, I think", "Nairobi", "Oslo"],
}


def mock(name):
    replies = iter(REPLIES[name])

    def reply(*_):
        if (text := next(replies)) is None:
            raise ValueError("the mock model failed")
        output = ModelOutput.from_content(name, text)
        output.usage = ModelUsage()  # Or Inspect downloads a tokenizer to count with.
        return output

    return get_model(f"mockllm/{name}", custom_outputs=reply)


def run(name, log_format, scorers, epochs):
    samples = [
        Sample(f"What is the capital of {country}?", target=city)
        for country, city in CAPITALS.items()
    ]
    task = inspect_ai.Task(
        samples, solver=[system_message("Be brief."), generate()], scorer=scorers, name="capitals"
    )
    [log] = inspect_ai.eval(
        task,
        model=mock(name),
        epochs=epochs,
        log_format=log_format,
        max_samples=1,
        fail_on_error=False,
        display="none",
    )
    for sample in log.samples:  # Tracebacks name the folders of the computer that ran it.
        for error in (sample.error, *(getattr(event, "error", None) for event in sample.events)):
            if hasattr(error, "traceback"):
                error.traceback = error.traceback_ansi = ""
        for event in sample.events:
            if getattr(event, "traceback", None):
                event.traceback = event.traceback_ansi = ""
    copy = HERE / f"{name}.{log_format}"
    if any(sample.error for sample in log.samples):
        copy.unlink(missing_ok=True)
        write_eval_log(log, copy)
    else:
        shutil.copy(log.location, copy)


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)  # A log records the folder and the repository that it was made in.
    for name in REPLIES:
        run(name, "json", [match()], epochs=1)
        run(name, "eval", [match(), includes()], epochs=2)
