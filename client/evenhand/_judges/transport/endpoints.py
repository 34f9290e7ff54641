"""Sends a prompt to a judge that is an OpenAI-compatible endpoint or a Python function."""

import asyncio
import os
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, urlsplit

from evenhand._core.addresses import is_local_destination
from evenhand._core.errors import InputError
from evenhand._core.extras import needs_extra
from evenhand._core.text import quoted
from evenhand._judges.panel.judge import Judge
from evenhand._judges.prompt.verdicts import FILTERED_FINISH, INTERRUPTED_FINISH, Reply
from evenhand._judges.transport.failures import (
    FILTERED,
    CallFailedError,
    CallTimeoutError,
    classify,
)

Ask = Callable[[str], Reply]
_SHORTEST_SECRET = 6  # A key as short as "x" is a placeholder, and is not redacted.
_PUBLIC_QUERY_NAMES = ("api-version",)
_LONGEST_DESCRIPTION = 200
_REASONING_PARTS = ("thinking", "reasoning")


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
    """Yield a function from a prompt to the judge's reply.

    It raises `JudgeBrokenError`, or a kind of `CallFailedError`. No message holds a secret.
    """
    if function := judge.function:
        yield lambda prompt: _call_function(function, prompt)
        return
    endpoint = _Endpoint(judge)
    # Only an asynchronous call can be cut off at a deadline, however slowly its bytes trickle in.
    from anyio.from_thread import start_blocking_portal

    with start_blocking_portal() as portal, portal.wrap_async_context_manager(endpoint.client):
        yield lambda prompt: portal.call(endpoint.ask, prompt)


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
        # The library appends its path to the whole of base_url, so the query goes separately.
        address, _, query = (judge.base_url or "").partition("#")[0].partition("?")
        self._secrets = _secrets(self._key, query)
        is_local = is_local_destination(urlsplit(address).hostname or "")
        no_proxies = dict.fromkeys(["http://", "https://", "all://"]) if is_local else None
        self.client = openai.AsyncOpenAI(
            api_key=self._key or "none",
            base_url=address,
            default_query=dict(parse_qsl(query, keep_blank_values=True)),
            timeout=judge.timeout,
            max_retries=0,  # The session retries, so that its budget counts each try.
            http_client=openai.DefaultAsyncHttpxClient(mounts=no_proxies),
        )
        # The library would add what the environment holds for OpenAI, whoever the judge is.
        custom = re.findall(r"(?m)^\s*([^:\s]+)\s*:", os.getenv("OPENAI_CUSTOM_HEADERS", ""))
        ambient = [*custom, "OpenAI-Organization", "OpenAI-Project"]
        self._headers: dict[str, Any] = dict.fromkeys(ambient, openai.Omit())
        self._headers["Authorization"] = f"Bearer {self._key}" if self._key else openai.Omit()

    async def ask(self, prompt: str) -> Reply:
        try:
            async with asyncio.timeout(self._judge.timeout):
                response = await self.client.chat.completions.with_raw_response.create(
                    model=self._judge.model or "",
                    messages=[{"role": "user", "content": prompt}],
                    extra_body=self._judge._request_parameters(),
                    extra_headers=self._headers,
                )
        except (TimeoutError, self._openai.APITimeoutError):
            raise CallTimeoutError(f"no answer within {self._judge.timeout:g} s") from None
        except self._openai.APIConnectionError:
            raise CallFailedError("cannot connect; check base_url") from None
        except self._openai.APIStatusError as error:
            status, headers = error.status_code, error.response.headers
            message = f"HTTP {status}: {self._error_message(error.body)}"
            raise classify(status, str(error.body), message, headers) from None
        except (self._openai.OpenAIError, ValueError):
            raise CallFailedError("the answer is not JSON") from None
        try:
            body = response.http_response.json()
        except (ValueError, RecursionError):
            if "json" in response.headers.get("content-type", ""):
                raise CallFailedError("the answer is not JSON") from None
            body = None  # Such as a sign-in page.
        return self._reply(_json_object(body), response.headers)

    def _reply(self, body: dict[str, Any], headers: Mapping[str, str]) -> Reply:
        """Return the reply in the body of an HTTP 200, or raise the error that it holds."""
        choice, usage = _json_object(body.get("choices")), _json_object(body.get("usage"))
        message, error = (
            _json_object(choice.get("message")),
            choice.get("error") or body.get("error"),
        )
        finish = str(choice.get("finish_reason") or "")
        # OpenRouter passes on the provider's own word beside its translation.
        finishes = f"{finish} {choice.get('native_finish_reason')}"
        # Gemini reports a blocked prompt outside the choices.
        blocked = _json_object(body.get("promptFeedback")).get("blockReason")
        filtered = FILTERED_FINISH.search(finishes) or FILTERED.search(str(error))
        refused = bool(message.get("refusal") or blocked or filtered)
        if not refused:
            if error:
                code = str(_json_object(error).get("code"))
                status = int(code) if re.fullmatch(r"[45]\d\d", code) else 200
                described = f"HTTP 200 with {self._error_message(error)}"
                raise classify(status, str(error), described, headers)
            if INTERRUPTED_FINISH.search(finish):
                raise CallFailedError("HTTP 200 with an error in mid-reply")
            # With no message, only a finish such as "length" shows that a chat model ran.
            if not message and finish in ("", "stop"):
                raise CallFailedError("HTTP 200 with no chat completion; check base_url")
        counts = (usage.get(f"{part}_tokens") for part in ("prompt", "completion", "total"))
        asked, answered, total = (count if isinstance(count, int) else None for count in counts)
        if asked is not None and total is not None:
            # Some endpoints bill for reasoning that they leave out of completion_tokens.
            answered = max(answered or 0, total - asked)
        text = self._redacted(_text(message.get("content")))
        return Reply(text, finish or None, refused, asked, answered)

    def _error_message(self, body: object) -> str:
        """Return the message in an error's body, on one short line and without secrets."""
        error = _json_object(body)
        error = _json_object(error.get("error")) or error
        text = self._redacted(str(error.get("message", body)))
        return " ".join(text.split())[:_LONGEST_DESCRIPTION]

    def _redacted(self, text: str) -> str:
        """Return `text` without secrets. Endpoints echo a wrong key, and proxies the address."""
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text


def _secrets(key: str | None, query: str) -> list[str]:
    """Return the key and the query's values, in each spelling they may return in, longest first."""
    secrets = {key or ""}
    for setting in query.split("&"):
        name, _, written = setting.partition("=")
        if name not in _PUBLIC_QUERY_NAMES:
            secrets.add(written or name)
            for _, value in parse_qsl(setting):
                secrets |= {value, quote(value), quote(value, safe=""), quote_plus(value)}
    return sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)


def _json_object(value: object) -> dict[str, Any]:
    """Return a JSON object, or the first of a list of them, or else an empty one."""
    if isinstance(value, list) and value:
        value = value[0]
    return value if isinstance(value, dict) else {}


def _text(content: object) -> str:
    """Return a message's text. Of content in parts, those that are reasoning are left out."""
    if not isinstance(content, list):
        return str(content or "")
    parts = [
        part for part in map(_json_object, content) if part.get("type") not in _REASONING_PARTS
    ]
    return "".join(str(part.get("text") or "") for part in parts)
