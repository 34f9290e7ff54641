"""One member of a panel."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from inspect import iscoroutinefunction
from typing import Any, Self

from evenhand._core.checks import check_choice, check_range
from evenhand._core.errors import InputError
from evenhand._core.text import quoted

_RESERVED_PARAMETERS = ("messages", "model", "stream")
_PRICE_KEYS = {"input", "output"}
# The reason comes first, so that the model has given it before it picks a winner.
_VERDICT_FORMAT = {
    "type": "json_schema",
    "json_schema": {
        "name": "verdict",
        "strict": True,
        "schema": {
            "type": "object",
            "properties": {
                "reason": {"type": "string"},
                "winner": {"type": "string", "enum": ["A", "B", "tie"]},
            },
            "required": ["reason", "winner"],
            "additionalProperties": False,
        },
    },
}
_FIELD_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(
        ["name", "model", "family", "base_url", "api_key_env"], (str, "text in quotes")
    ),
    "open_weights": (bool, "true or false"),
    "structured": (bool, "true or false"),
    "concurrency": (int, "a whole number"),
    "retries": (int, "a whole number"),
    "timeout": (int | float, "a number of seconds"),
    "parameters": (Mapping, "a table, such as { temperature = 0 }"),
}


@dataclass(frozen=True)
class Judge:
    """One judge: an OpenAI-compatible endpoint, or a Python function.

    Args:
        name: The judge's name in the votes.
        model: The endpoint's model. For a function, a label that turns caching on; change the
            label whenever the function changes.
        family: By default the family that the panel's `families` gives its model.
        base_url: The endpoint's address, starting with http:// or https://.
        api_key_env: The name of the environment variable that holds the key.
        open_weights: Whether the model's weights are public. It counts towards WEAK_PANEL.
        concurrency: The most calls in flight, up to 256.
        timeout: The seconds allowed for each try.
        retries: How often a server error or a timeout is retried, up to 10.
        parameters: Sent as they are with each request, such as {"temperature": 0}.
        price: Dollars for a million tokens, such as {"input": 0.4, "output": 1.6}.
        structured: Whether to ask the endpoint for the verdict under a JSON schema.
        function: Takes the prompt and returns the reply, in place of an endpoint.

    Raises:
        InputError: A setting is missing, out of range or in conflict with another.
    """

    name: str
    _: KW_ONLY
    model: str | None = None
    family: str | None = None
    base_url: str | None = field(default=None, repr=False)
    api_key_env: str | None = field(default=None, repr=False)
    open_weights: bool = False
    concurrency: int = 4
    timeout: float = 120.0
    retries: int = 2
    parameters: Mapping[str, Any] = field(default_factory=dict, repr=False)
    price: Mapping[str, float] | None = None
    structured: bool = False
    function: Callable[[str], str] | None = None

    def __post_init__(self) -> None:
        who = f"judge {quoted(self.name)}"
        for name, (kind, wanted) in _FIELD_TYPES.items():
            value = getattr(self, name)
            if isinstance(value, str) and not value.strip():
                raise InputError(f"{who}: {name} is empty; fill it in, or leave it out")
            if not (isinstance(value, kind) or (value is None and kind is str)):
                raise InputError(f"{who}: {name} must be {wanted}")
        check_range(f"{who}: concurrency", self.concurrency, 1, 256)
        check_range(f"{who}: timeout", self.timeout, 0.01, 3600)
        check_range(f"{who}: retries", self.retries, 0, 10)
        has_endpoint = self.model and re.match("https?://.", self.base_url or "")
        if self.function is None and not has_endpoint:
            raise InputError(
                f"{who} needs a model, and a base_url that starts with http:// or https://"
            )
        if self.function and (not callable(self.function) or iscoroutinefunction(self.function)):
            raise InputError(f"{who}: function must be a plain function, not an async one")
        # Never echoed, since what is there by mistake may be the key itself.
        if self.api_key_env and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", self.api_key_env):
            raise InputError(f"{who}: api_key_env must name a variable, not hold the key")
        for name in _RESERVED_PARAMETERS:
            if name in self.parameters:
                raise InputError(f"{who}: parameters cannot set {name}; remove it")
        try:
            json.dumps(dict(self.parameters), allow_nan=False)
        except (TypeError, ValueError):
            raise InputError(f"{who}: parameters must be text, numbers, lists and tables") from None
        if self.structured and self.function:
            raise InputError(f"{who}: structured needs an endpoint, not a function; remove it")
        if self.structured and "response_format" in self.parameters:
            raise InputError(f"{who}: structured sets response_format itself; remove one of them")
        if self.price is not None:
            _check_price(who, self.price)

    @classmethod
    def _from_entry(cls, entry: Mapping[str, Any]) -> Self:
        known = [each.name for each in fields(cls) if each.name != "function"]
        for key in entry:
            check_choice("a judge's key", key, known)
        if (name := entry.get("name", entry.get("model"))) is None:
            raise InputError("a judge has neither name nor model; give it both")
        return cls(**{**entry, "name": name})

    def _request_parameters(self) -> dict[str, Any]:
        """Return what each request holds besides the model and the prompt."""
        if self.structured:
            return {**self.parameters, "response_format": _VERDICT_FORMAT}
        return dict(self.parameters)

    def _fingerprint(self, instructions: str) -> str:
        """A hash of everything that shapes the judge's replies, apart from the pair itself."""
        endpoint = None if self.function else (self.base_url or "").rstrip("/")
        shaping = [self.name, self.model, endpoint, self._request_parameters(), instructions]
        return hashlib.sha256(json.dumps(shaping, sort_keys=True).encode()).hexdigest()[:16]


def _check_price(who: str, price: object) -> None:
    """Refuse anything but dollars for a million input tokens and a million output tokens."""
    if not isinstance(price, Mapping) or set(price) != _PRICE_KEYS:
        raise InputError(
            f"{who}: price must give dollars for a million tokens, "
            "such as { input = 0.4, output = 1.6 }"
        )
    for name, dollars in price.items():
        if isinstance(dollars, bool) or not isinstance(dollars, int | float):
            raise InputError(f"{who}: price.{name} must be a number of dollars")
        check_range(f"{who}: price.{name}", dollars, 0)
