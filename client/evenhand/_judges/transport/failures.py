"""The ways in which a call can fail, and how to tell them apart by the status and the body."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress

from evenhand._core.wire.retry_after import seconds_asked


class CallFailedError(Exception):
    """This call gave no reply, but a later one may. `retry_after` is any wait in seconds."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class CallTimeoutError(CallFailedError):
    """No reply came in time, though the endpoint may well bill for one."""


class PairRefusedError(CallFailedError):
    """The endpoint works, but will not take this pair."""


class RequestRefusedError(CallFailedError):
    """The endpoint refused without making clear whether the pair or the set-up is at fault."""


class RateLimitedError(CallFailedError):
    """The endpoint is busy, and the same call should work later."""


class JudgeBrokenError(Exception):
    """Every call to this judge would fail the same way."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


FILTERED = _any_of(
    r"content.?(filter|policy|management)|ResponsibleAIPolicy|invalid_prompt",  # OpenAI, Azure
    r"content exists risk",  # DeepSeek
    r"data_?inspection_?failed|inappropriate content",  # DashScope
    r"(was|been) flagged|flagged_input|requires moderation",  # OpenRouter
    r"prohibited.content|block_?reason|(unsafe|sensitive) content",  # Gemini and others
)
_TOO_LONG = _any_of(
    r"context.(length|size|window|limit)|maximum (model|prompt) length",
    r"(prompt|input|message)( \(\d+ tokens\))? is too (long|large)|too many (input )?tokens",
    r"input token count.{0,30}exceeds",  # Gemini
    r"range of input length",  # DashScope
    r"string_above_max_length|string.too.long",  # OpenAI, OpenRouter
)
_BAD_KEY = _any_of(
    r"(invalid|incorrect|missing|expired|no)[ _-]?(x-)?api[ _-]?key|valid api key",
    r"api[ _-]?key[ _](is |has |was )?(not valid|invalid|expired|disabled|reported as leaked)",
    r"authentication_error|invalid subscription key",
)
_UNKNOWN_MODEL = _any_of(
    r"model_?not_?found|DeploymentNotFound|(unknown|invalid)[ _]model\b|not a valid model",
    r"\bmodel( \S+)? (is |was |does )?not (found|exist)",
)
# Not "exceeded your current quota": Gemini says that of a limit that lifts within the minute.
_NO_CREDIT = _any_of(
    r"insufficient[ _](quota|credit|balance|funds)|billing_(hard_limit|not_active)",
    r"credit balance is too low|specified (workspace )?API usage limits",  # Anthropic
    r"arrearage|free.?tier.?only|free allocated quota",  # DashScope
    r"key limit exceeded|credits are depleted|out of credits",
)
_DAILY_QUOTA = _any_of(r"per.?day|daily (quota|limit)")
# DashScope gives its limit on tokens a minute the code that OpenAI gives an empty account.
_THROTTLED = _any_of(r"(?<!free )allocated quota exceeded|error-code#token-limit")
# OpenAI's 429 for one request that is above a whole minute's allowance. No wait helps.
_ABOVE_ALLOWANCE = _any_of(r"request too large")
_RATE_LIMIT = _any_of(r"rate.?limit|too many requests|resource_exhausted")
_WAIT = _any_of(r"(?:retryDelay\W+|(?:retry|try again) (?:in|after) )(\d+(?:\.\d+)?) ?(ms|s)")

_UNCLEAR_STATUSES = (400, 403, 422)
_TRANSIENT_STATUSES = (200, 408, 409, 424, 425, 499)
# Too many requests, and Groq's status for a tier that is full just now.
_BUSY_STATUSES = (429, 498)
# OpenRouter's 402 for credit that is held by calls under way, and comes back as they end.
_HELD_IN_FLIGHT = _any_of(r"in.?flight")


def classify(status: int, body: str, message: str, headers: Mapping[str, str]) -> Exception:
    """Return the error to raise, with `message` as its text.

    `status` is 200 for an error that came inside a successful response with no status of its own.
    """
    wait = _seconds_to_wait(headers, body)
    # A refusal that says when to come back is temporary, whatever its status.
    has_retry_after = (
        "retry-after" in headers and status in range(402, 500) and status not in (413, 429)
    )
    if has_retry_after or (status == 402 and _HELD_IN_FLIGHT.search(body)):
        return RateLimitedError(message, wait)
    if status in _BUSY_STATUSES or (status == 200 and _RATE_LIMIT.search(body)):
        if _ABOVE_ALLOWANCE.search(body):
            return PairRefusedError(message)
        if _DAILY_QUOTA.search(body) or (_NO_CREDIT.search(body) and not _THROTTLED.search(body)):
            return JudgeBrokenError(message)
        return RateLimitedError(message, wait)
    if status in (401, 402):
        return JudgeBrokenError(message)
    # The pair comes first: a filter's error may quote an answer, and that can hold any words.
    if status == 413 or (status < 500 and (FILTERED.search(body) or _TOO_LONG.search(body))):
        return PairRefusedError(message)
    if _NO_CREDIT.search(body):
        return JudgeBrokenError(message)
    if status >= 500:
        return CallFailedError(message, wait)
    if _BAD_KEY.search(body) or _UNKNOWN_MODEL.search(body):
        return JudgeBrokenError(message)
    if status in _UNCLEAR_STATUSES:
        return RequestRefusedError(message)
    if status in _TRANSIENT_STATUSES:
        return CallFailedError(message, wait)
    return JudgeBrokenError(message)


def _seconds_to_wait(headers: Mapping[str, str], body: str) -> float | None:
    """Return the wait that the headers ask for, or else the body, or else None."""
    waits = []
    with suppress(KeyError, ValueError):
        waits.append(float(headers["retry-after-ms"]) / 1000)
    if (asked := seconds_asked(headers.get("retry-after", ""))) is not None:
        waits.append(asked)
    if found := _WAIT.search(body):
        waits.append(float(found[1]) / (1000 if found[2].lower() == "ms" else 1))
    return next((wait for wait in waits if 0 <= wait < math.inf), None)
