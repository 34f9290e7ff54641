"""CloudEvents 1.0 in structured mode, with the headers of Standard Webhooks."""

import base64
from datetime import UTC, datetime

from cloudevents.core.bindings.http import to_structured_event
from cloudevents.core.v1.event import CloudEvent
from standardwebhooks import Webhook as Signer

from evenhand._core.errors import InputError
from evenhand._forward.destinations.base import Destination, Post
from evenhand._forward.notices import Notice

SECRET_BYTES = range(24, 65)


class Webhook(Destination):
    name = "webhook"

    def __init__(self, url: str, secret: str | None = None) -> None:
        super().__init__(url)
        self._signer = None if secret is None else Signer(_key(secret))

    def post(self, notice: Notice) -> Post:
        attributes = {
            "id": notice.id,
            "source": f"/evenhand/{notice.origin}s",
            "type": notice.type,
            "time": notice.time,
            "datacontenttype": "application/json",
        }
        if notice.subject:
            attributes["subject"] = notice.subject
        # An attribute's name allows only a-z and 0-9, so the labels go in the data.
        data = {**notice.detail, "labels": notice.labels, "text": notice.text}
        message, now = to_structured_event(CloudEvent(attributes, data)), datetime.now(UTC)
        headers = {
            **message.headers,
            "webhook-id": notice.id,
            "webhook-timestamp": str(int(now.timestamp())),
        }
        if self._signer:
            headers["webhook-signature"] = self._signer.sign(notice.id, now, message.body.decode())
        return Post(headers, message.body)


def _key(secret: str) -> bytes:
    """The library skips what is not base64, and would sign with whatever few bytes were left."""
    encoded = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if len(key) not in SECRET_BYTES:
        raise InputError(
            "--webhook-secret must be whsec_ and then 24 to 64 bytes in base64; to make one, run: "
            'echo "whsec_$(openssl rand -base64 32)"'
        )
    return key
