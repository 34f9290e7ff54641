"""An OpenTelemetry log record, over OTLP/HTTP in protobuf.

The SDK's exporter is not used, since a cursor must know of each export whether it was accepted.
"""

import re
import time
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any
from urllib.parse import unquote

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.sdk.resources import OTELResourceDetector

from evenhand._core.errors import InputError
from evenhand._forward.destinations.base import Destination, NotDeliveredError, Post
from evenhand._forward.notices import Notice

PATH, PROTOBUF = "/v1/logs", "application/x-protobuf"
_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
_OF_A_DECISION = ("decision", "candidate", "baseline", "at_least")


class Otlp(Destination):
    name = "otlp"

    def __init__(self, url: str, headers: str | None = None) -> None:
        super().__init__(url)
        path, mark, query = self.url.raw_path.decode().partition("?")
        path = path.rstrip("/").removesuffix(PATH) + PATH
        self.url = self.url.copy_with(raw_path=f"{path}{mark}{query}".encode())
        self._headers = {} if headers is None else _parsed_headers(headers)
        # From OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES.
        detected = OTELResourceDetector().detect().attributes
        self._resource = _attributes({"service.name": "evenhand", **detected})
        self._version = version("evenhand")

    def post(self, notice: Notice) -> Post:
        request = ExportLogsServiceRequest()
        logs = request.resource_logs.add()
        logs.resource.attributes.extend(self._resource)
        scope = logs.scope_logs.add(scope={"name": "evenhand.forward", "version": self._version})
        scope.log_records.add(
            time_unix_nano=round(notice.time.timestamp() * 1e6) * 1000,
            observed_time_unix_nano=time.time_ns(),
            event_name=notice.type,
            severity_number=f"SEVERITY_NUMBER_{notice.severity}",
            severity_text=notice.severity,
            body=AnyValue(string_value=notice.text),
            attributes=_attributes(_facts(notice)),
        )
        return Post({**self._headers, "content-type": PROTOBUF}, request.SerializeToString())

    def check_answer(self, content_type: str, body: bytes) -> str | None:
        if content_type.startswith("text/html"):
            raise NotDeliveredError("a web page answered, and not a collector")
        if not content_type.startswith(PROTOBUF):
            return None
        try:
            partial = ExportLogsServiceResponse.FromString(body).partial_success
        except DecodeError:
            raise NotDeliveredError("its answer is not OTLP") from None
        why = self._without_secrets(partial.error_message)[:300]
        if partial.rejected_log_records:
            return f"the collector rejected it, and OTLP forbids sending it again: {why}"
        return f"the collector took it, and warns: {why}" if why else None

    def _without_secrets(self, text: str) -> str:
        private = " ".join([str(self.url).replace(PATH, ""), *self._headers.values()])
        words = {*re.findall(r"\w{4,}", f"{private} {unquote(private)}")}
        for word in sorted(words, key=len, reverse=True):
            text = text.replace(word, "…")
        return text


def _facts(notice: Notice) -> dict[str, Any]:
    """What a query would filter or alert on."""
    decision, job = notice.detail.get("decision", {}), notice.detail.get("job", {})
    rate = decision.get("vs_baseline", {})
    failure = notice.detail.get("failure") or job.get("failure", {})
    facts = {
        notice.origin: notice.subject or None,
        "revision": notice.detail.get("revision"),
        "votes": notice.detail.get("votes", job.get("votes")),
        "failure": failure.get("reason"),
        **{name: decision.get(name) for name in _OF_A_DECISION},
        "vs_baseline": rate.get("estimate"),
        "vs_baseline_low": rate.get("low"),
        "vs_baseline_high": rate.get("high"),
        **{f"label.{name}": value for name, value in notice.labels.items()},
    }
    ours = {f"evenhand.{name}": value for name, value in facts.items() if value is not None}
    return {"log.record.uid": notice.id, **ours}


def _attributes(values: Mapping[str, Any]) -> list[KeyValue]:
    return [
        KeyValue(key=name, value=AnyValue(**{_FIELDS[type(value)]: value}))
        for name, value in values.items()
    ]


def _parsed_headers(text: str) -> dict[str, str]:
    """The form of OTEL_EXPORTER_OTLP_HEADERS. The SDK's parser would log an entry it refuses."""
    headers = {}
    for entry in text.split(","):
        name, _, value = (unquote(part).strip() for part in entry.partition("="))
        if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and re.fullmatch(r"[ -~]+", value)):
            raise InputError("--otlp-headers must have the form NAME=VALUE,NAME=VALUE, in ASCII")
        headers[name.lower()] = value
    return headers
