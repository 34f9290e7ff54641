"""Reads an Inspect log's scores, tells a grader's failure from a model's, and reduces epochs."""

import re
from collections import defaultdict
from typing import Any

from evenhand._core.errors import InputError
from evenhand._core.text import quoted
from evenhand._files.cells.table import Record
from evenhand._files.tools import shared
from evenhand._files.tools.shared import Grade

# Correct, partly correct, incorrect and no answer, valued as Inspect values them.
_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "pass": 1.0, "no": 0.0, "false": 0.0, "fail": 0.0}
# These score the negative log-likelihood, so lower is better.
_LOSSES = {"perplexity", "target_perplexity"}
_MECHANICAL = {"match", "includes", "pattern", "answer", "exact", "f1", "choice", "math", *_LOSSES}
_JUDGE_NAME = re.compile("judge|grade|rubric|llm|human|precomputed", re.IGNORECASE)
_GRADERS_REASONS = ("grader_failed", "scoring_failed")
# Before Inspect had those reasons, it marked the answer incorrect, with this explanation.
_GRADE_NOT_FOUND = "Grade not found in model output"


class Scoring:
    """Collects a log's grades. Call `add` with each sample, and then `finish`."""

    def __init__(self, name: str, header: Record) -> None:
        self._name, self._header = name, header
        self._sample_ids: list[str] = []
        # For each sample, by metric.
        self._grades: list[dict[str, Grade]] = []
        # For each sample, the scorers whose grader failed.
        self._failed_graders: list[set[str]] = []
        self._scorer_of: dict[str, str] = {}
        # The scorers that ran according to the transcript, and those of them that called a model.
        self._scorers_run, self._model_callers = set[str](), set[str]()
        # The metrics with bare numbers or yes and no, which do not say whether higher is better.
        self.undirected = set[str]()

    def add(self, sample: Record) -> None:
        grades = {}
        failed = self._read_transcript(sample.get("events") or [])
        for scorer, score in (sample.get("scores") or {}).items():
            if _is_graders_failure(score):
                failed.add(scorer)
            is_void = scorer in failed or sample.get("invalidation")
            for metric, given in _parts(scorer, score.get("value")).items():
                grades[metric] = Grade(None if is_void else _number(given))
                if _is_bare(given) and _base_name(scorer) not in _MECHANICAL:
                    self.undirected.add(metric)
                self._scorer_of[metric] = scorer
        self._sample_ids.append(str(sample["id"]))
        self._grades.append(grades)
        self._failed_graders.append(failed)

    def finish(self) -> tuple[list[dict[str, Grade]], dict[str, str]]:
        """Each sample's grades by metric, and the reducer of each metric that has one."""
        # A scorer with several metrics gives one bare NaN when it fails, which is not a metric.
        of_several = {scorer for metric, scorer in self._scorer_of.items() if metric != scorer}
        for own in self._grades:
            for scorer in of_several:
                own.pop(scorer, None)
        grades = shared.numeric_grades(self._name, self._grades)
        reducers = {}
        for metric in list(grades[0]):
            scorer = self._scorer_of[metric]
            column = [own.pop(metric) for own in grades]
            is_mechanical = self._is_mechanical(scorer, column)
            is_assumed = is_mechanical and _base_name(scorer) not in _MECHANICAL
            column = [
                Grade(grade.value, scorer in failed, is_mechanical, mechanical_assumed=is_assumed)
                for grade, failed in zip(column, self._failed_graders, strict=True)
            ]
            for number, reducer in enumerate(self._reducers()):
                title = f"{metric},{reducer}" if number else metric
                if metric in self.undirected:
                    self.undirected.add(title)
                reduced = column
                if reducer != "mean":
                    reduced = self._reduced(metric, reducer, column)
                    reducers[title] = f"{reducer} of {self._config('epochs')} epochs"
                for own, grade in zip(grades, reduced, strict=True):
                    is_loss = _base_name(scorer) in _LOSSES and grade.value is not None
                    own[title] = grade._replace(value=-grade.value) if is_loss else grade
        return grades, reducers

    def _config(self, key: str) -> Any:
        return (self._header["eval"].get("config") or {}).get(key)

    def _reducers(self) -> list[str]:
        """The log's epoch reducers. "mean" and "collect" both keep each epoch as a sample."""
        named = self._config("epochs_reducer") if (self._config("epochs") or 1) > 1 else None
        return list(dict.fromkeys("mean" if n == "collect" else n for n in named or ["mean"]))

    def _read_transcript(self, events: list[Record]) -> set[str]:
        """Notes which scorers called a model. Returns those whose last such call failed."""
        failed, scorer, span = set[str](), None, None
        for event in events:
            kind = event.get("event")
            is_start = kind == "span_begin" or event.get("action") == "begin"
            if is_start and event.get("type") == "scorer":
                scorer, span = event["name"], event.get("id")
                self._scorers_run.add(scorer)
            elif kind == "span_end" and event.get("id") == span:
                scorer = None
            elif kind == "model" and scorer:
                self._model_callers.add(scorer)
                failed = failed | {scorer} if event.get("error") else failed - {scorer}
        return failed

    def _is_mechanical(self, scorer: str, column: list[Grade]) -> bool:
        """Whether the scorer is a built-in program, or a pass/fail check that called no model."""
        if scorer in self._model_callers or _JUDGE_NAME.search(scorer):
            return False
        is_pass_or_fail = {grade.value for grade in column} <= {0, 1, None}
        is_built_in = _base_name(scorer) in _MECHANICAL
        return is_built_in or (scorer in self._scorers_run and is_pass_or_fail)

    def _reduced(self, metric: str, reducer: str, column: list[Grade]) -> list[Grade]:
        """Puts each sample's reduced score on one of its epochs, and marks the rest uncounted.

        The score is read from the log, not computed, so that a user's own reducer works too.
        """
        scorer = self._scorer_of[metric]
        reductions = [
            each
            for each in self._header.get("reductions") or []
            if (each["scorer"], each.get("reducer")) == (scorer, reducer)
        ]
        if not reductions:
            raise InputError(
                f"{self._name} reduces its epochs by {quoted(reducer)}, but lacks the reduced "
                "scores; finish the run with inspect eval-retry"
            )
        values = {
            str(score["sample_id"]): _number(_parts(scorer, score["value"]).get(metric))
            for score in reductions[0]["samples"]
        }
        epochs = defaultdict(list)
        for place, sample_id in enumerate(self._sample_ids):
            epochs[sample_id].append(place)
        reduced = [grade._replace(is_counted=False) for grade in column]
        for sample_id, places in epochs.items():
            value, own = values.get(sample_id), [column[place] for place in places]
            # The best of fewer tries is not comparable, so one unscored epoch voids the sample.
            missing = [grade for grade in own if grade.value is None]
            if missing or not isinstance(value, int | float) or value != value:
                is_graders = bool(missing) and all(grade.grader_failed for grade in missing)
                reduced[places[0]] = Grade(None, is_graders, own[0].mechanical)
            else:
                # Use the epoch nearest to the score, so that the length is that answer's.
                nearest = min(places, key=lambda place: abs(column[place].value - value))
                reduced[nearest] = column[nearest]._replace(value=float(value))
        return reduced


def _base_name(scorer: str) -> str:
    """A built-in scorer's name without the number that Inspect adds to a repeat, as in match1."""
    return next((kind for kind in _MECHANICAL if re.fullmatch(rf"{kind}\d*", scorer)), scorer)


def _is_graders_failure(score: Record) -> bool:
    reason = score.get("reason") or (score.get("metadata") or {}).get("unscored_reason")
    explanation = score.get("explanation") or ""
    # A score that a person has edited is valid, whatever its explanation says.
    is_unedited = not score.get("history")
    return reason in _GRADERS_REASONS or (is_unedited and explanation.startswith(_GRADE_NOT_FOUND))


def _parts(scorer: str, value: Any) -> dict[str, Any]:
    """A score's values by metric. A scorer that gives several names them SCORER.KEY."""
    if isinstance(value, dict):
        return {f"{scorer}.{key}": part for key, part in value.items()}
    return {scorer: value}


def _is_bare(value: Any) -> bool:
    """Whether a value is a score that, unlike "C" or "fail", does not say if it is good."""
    if isinstance(value, str) and (value in _LETTERS or value.lower() in ("pass", "fail")):
        return False
    return isinstance(number := _number(value), int | float) and number == number


def _number(value: Any) -> Any:
    """Converts text such as "C", "yes" or "0.5" to a number. Any other value is kept."""
    if not isinstance(value, str):
        return value
    try:
        return float(_LETTERS.get(value, _WORDS.get(value.lower(), value)))
    except ValueError:
        return value
