"""Puts one prompt to one judge, and sorts out what can go wrong."""

import os
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evenhand._core.errors import InputError
from evenhand._core.extras import needs_extra
from evenhand._core.text import quoted
from evenhand._judges.judge import Judge
from evenhand._judges.verdicts import Reply

Ask = Callable[[str], Reply]
_ABOUT_THE_PAIR = re.compile(
    r"context.(length|size|window)|(prompt|input) is too long|too many (input )?tokens"
    r"|content.(filter|policy|management)|invalid_prompt",
    re.IGNORECASE,
)


class CallFailedError(Exception):
    """This call gave no reply, and the next may."""


class PairRefusedError(CallFailedError):
    """The endpoint works, but will not take this pair."""


class JudgeBrokenError(Exception):
    """Every call to this judge would fail the same way."""


def api_key(judge: Judge) -> str | None:
    if judge.api_key_env is None:
        return None
    key = os.getenv(judge.api_key_env, "").strip()
    if not re.fullmatch(r"[ -~]+", key):
        # A name that is not in capitals may be a key pasted in the wrong place.
        variable = judge.api_key_env if judge.api_key_env.isupper() else "that api_key_env names"
        raise InputError(
            f"judge {quoted(judge.name)} has no usable key; set the variable {variable}"
        )
    return key


@contextmanager
def connect(judge: Judge) -> Iterator[Ask]:
    if function := judge.function:
        yield lambda prompt: _call_function(function, prompt)
        return
    endpoint = _Endpoint(judge)
    with endpoint.client:
        yield endpoint.ask


def _call_function(function: Callable[[str], str], prompt: str) -> Reply:
    try:
        text = function(prompt)
    except Exception as error:  # Its message is left out: it could hold a key.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(frame.filename).name}, line {frame.lineno}"
        raise CallFailedError(f"the function raised {type(error).__name__} in {where}") from None
    return Reply(text if isinstance(text, str) else "")


class _Endpoint:
    def __init__(self, judge: Judge) -> None:
        with needs_extra("judge", "a judge at an endpoint"):
            import openai
        self._openai, self._judge, self._key = openai, judge, api_key(judge)
        self.client = openai.OpenAI(
            api_key=self._key or "none",
            base_url=judge.base_url,
            timeout=judge.timeout,
            max_retries=judge.retries,
        )
        # The library would add what the environment holds for OpenAI, whoever the judge is.
        custom = re.findall(
            r"^\s*([^:\s]+)\s*:", os.getenv("OPENAI_CUSTOM_HEADERS", ""), re.MULTILINE
        )
        ambient = [*custom, "OpenAI-Organization", "OpenAI-Project"]
        self._headers: dict[str, Any] = dict.fromkeys(ambient, openai.Omit())
        self._headers["Authorization"] = f"Bearer {self._key}" if self._key else openai.Omit()

    def ask(self, prompt: str) -> Reply:
        try:
            response = self.client.chat.completions.create(
                model=self._judge.model or "",
                messages=[{"role": "user", "content": prompt}],
                extra_body=dict(self._judge.parameters),
                extra_headers=self._headers,
            )
        except self._openai.APITimeoutError:
            raise CallFailedError(f"no answer within {self._judge.timeout:g} s") from None
        except self._openai.APIConnectionError:
            raise CallFailedError("cannot connect; check base_url") from None
        except self._openai.APIStatusError as error:
            raise self._classify(error.status_code, error.body) from None
        except (self._openai.OpenAIError, ValueError):
            raise CallFailedError("the answer is not JSON") from None
        return self._reply(response)

    def _reply(self, response: Any) -> Reply:
        # An HTTP 200 may hold an error, which gives no choices, or HTML, which gives a string.
        try:
            choice, usage = response.choices[0], response.usage
            content, refusal = choice.message.content, choice.message.refusal
        except (AttributeError, TypeError, LookupError):
            problem = getattr(response, "error", None) or "no chat completion; check base_url"
            raise CallFailedError(f"HTTP 200 with {self._described(problem)}") from None
        if choice.finish_reason == "error":
            raise CallFailedError("HTTP 200 with an error in mid-reply")
        if isinstance(content, list):
            content = "".join(
                str(part.get("text", "")) for part in content if isinstance(part, dict)
            )
        counts = (getattr(usage, f"{part}_tokens", None) for part in ("prompt", "completion"))
        tokens = [count if isinstance(count, int) else None for count in counts]
        return Reply(
            self._redacted(str(content or "")), choice.finish_reason, bool(refusal), *tokens
        )

    def _classify(self, status: int, body: object) -> Exception:
        message = f"HTTP {status}: {self._described(body)}"
        if status == 413 or (status < 429 and _ABOUT_THE_PAIR.search(str(body))):
            return PairRefusedError(message)
        passing = status in (408, 409, 429) or status >= 500
        if passing and "insufficient_quota" not in str(body):
            return CallFailedError(message)
        return JudgeBrokenError(message)

    def _described(self, body: object) -> str:
        text = self._redacted(str(body.get("message", body) if isinstance(body, dict) else body))
        return " ".join(text.split())[:200]

    def _redacted(self, text: str) -> str:
        """Endpoints echo a wrong key back. One as short as "x" is a stand-in, not a secret."""
        return text.replace(self._key, "[key]") if self._key and len(self._key) >= 6 else text
