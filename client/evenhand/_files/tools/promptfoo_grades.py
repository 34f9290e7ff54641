"""Reads the grades of one promptfoo result. promptfoo scores every failure 0, the grader's too."""

import re
from collections import defaultdict

from evenhand._files.cells.table import Record
from evenhand._files.tools.shared import Grade

_OWN_METRICS = ("score", "pass")
# The `failureReason` of a call that failed. A failed assertion also fills in `error`, but scores.
_ERRORED = 2
# The assertions that a program decides. Each may also start with "not-".
_MECHANICAL = re.compile(
    r"i?contains.*|is-.*|equals|regex|starts-with|levenshtein|bleu|gleu|meteor|rouge-n|word-count"
    r"|cost|latency|finish-reason|perplexity.*|tool-call-f1|skill-used|trace-.*"
    r"|trajectory:(?!goal-success).*"
)
_SCRIPTS = ("javascript", "python", "ruby")
# What promptfoo, or a provider, gives as the reason when it could not grade.
_COULD_NOT_GRADE = re.compile(
    r"(No output|No embedding|Embedding not found|No classification scores returned)$"
    r"|Could not (perform remote grading|extract JSON)|Unknown error fetching|Unsupported metric"
    r"|Model grader produced a malformed|\S+ produced malformed response|Error parsing output"
    r"|Factuality checker output did not match|Search rubric evaluation failed|Webhook error"
    r"|Invalid (category value|select-best verdict|similarity score)"
    r"|([\w ]{1,30} )?(API|HTTP)( call| response)? error:|Rate limit exceeded"
    r"|\w*Error: .*(ECONN|ENOTFOUND|ETIMEDOUT|fetch failed|timed out|\b[45]\d\d\b)"
)


def has_failed(result: Record) -> bool:
    """Whether the provider or a grader failed."""
    return _has_error(result) or any(_grader_failed(check, result) for check in _checks(result))


def grades_of(result: Record) -> dict[str, Grade]:
    """A result's grades by metric: `score`, `pass`, and those that the assertions name."""
    checks = _checks(result)
    by_metric = defaultdict(list)
    for check in checks:
        by_metric[(check.get("assertion") or {}).get("metric")].append(check)
    named = result.get("namedScores") or {}
    if _has_error(result):
        # An error after the provider has answered came from an assertion. It counts as the
        # grader's only if all are judged: a program more likely failed on the answer itself.
        response, assertions = result.get("response") or {}, _assertions(result["testCase"])
        has_answered = response.get("output") is not None and not response.get("error")
        is_graders = has_answered and all(map(_is_judged, assertions)) and bool(assertions)
        asserted = [_metric_name(a["metric"]) for a in assertions if a.get("metric")]
        metrics = [*_OWN_METRICS, *asserted]
        return dict.fromkeys(metrics, Grade(None, is_graders, all(map(_is_mechanical, assertions))))
    if not (result["testCase"].get("assert") or checks):
        # promptfoo gives full marks to a test that asserts nothing, which is no model's failure.
        return dict.fromkeys(_OWN_METRICS, Grade(None, grader_failed=True, mechanical=True))

    def grade(value: object, own: list[Record]) -> Grade:
        failed = any(_grader_failed(check, result) for check in own)
        assertions = [check["assertion"] for check in own if check.get("assertion")]
        is_mechanical = bool(assertions) and all(map(_is_mechanical, assertions))
        return Grade(None if failed else value, failed, is_mechanical)

    return {
        "score": grade(result["score"], checks),
        "pass": grade(result["success"], checks),
        # A metric that no single assertion names, such as a set's, may depend on any of them.
        **{_metric_name(m): grade(value, by_metric[m] or checks) for m, value in named.items()},
    }


def _metric_name(metric: str) -> str:
    return f"named.{metric}" if metric in _OWN_METRICS else metric


def _checks(result: Record) -> list[Record]:
    """The outcome of each assertion, with each set of assertions replaced by its members."""
    outcomes = (result.get("gradingResult") or {}).get("componentResults") or []
    return [check for each in outcomes for check in each.get("componentResults") or [each]]


def _assertions(holder: Record) -> list[Record]:
    """A test's assertions, with each set replaced by its members."""
    given = holder.get("assert") or []
    return [inner for each in given for inner in _assertions(each) or [each]]


def _has_error(result: Record) -> bool:
    is_ungraded_error = bool(result.get("error")) and not result.get("gradingResult")
    return result.get("failureReason") == _ERRORED or is_ungraded_error


def _kind(assertion: Record) -> str:
    return str(assertion.get("type")).removeprefix("not-")


def _is_mechanical(assertion: Record) -> bool:
    if _kind(assertion) in _SCRIPTS:  # One in a file of its own may well ask a judge.
        return not str(assertion.get("value")).startswith(("file://", "package:"))
    return bool(_MECHANICAL.fullmatch(_kind(assertion)))


def _is_judged(assertion: Record) -> bool:
    return not (_kind(assertion) in _SCRIPTS or _is_mechanical(assertion))


def _grader_failed(check: Record, result: Record) -> bool:
    if (check.get("metadata") or {}).get("graderError"):
        return True
    if check.get("pass") or check.get("score") or not _is_judged(check.get("assertion") or {}):
        return False
    # A provider's error can be any text. The only mark that such a failure has is that promptfoo
    # writes its reason before its score. That tells nothing once the file's keys have been sorted.
    has_that_order = _has_reason_first(check) and not _has_reason_first(result["gradingResult"])
    return has_that_order or bool(_COULD_NOT_GRADE.match(str(check.get("reason"))))


def _has_reason_first(outcome: Record) -> bool:
    return [key for key in outcome if key in ("reason", "score")] == ["reason", "score"]
