"""From the command's flags to its destinations."""

from evenhand._core.errors import InputError
from evenhand._forward.destinations.base import Destination
from evenhand._forward.destinations.otlp import Otlp
from evenhand._forward.destinations.slack import Slack
from evenhand._forward.destinations.webhook import Webhook


def chosen_destinations(
    *,
    webhook: str | None,
    webhook_secret: str | None,
    slack: str | None,
    otlp: str | None,
    otlp_headers: str | None,
) -> list[Destination]:
    if webhook_secret is not None and webhook is None:
        raise InputError("--webhook-secret (or EVENHAND_WEBHOOK_SECRET) needs --webhook")
    if otlp_headers is not None and otlp is None:
        raise InputError("--otlp-headers (or EVENHAND_OTLP_HEADERS) needs --otlp")
    destinations: list[Destination] = []
    if webhook is not None:
        destinations.append(Webhook(webhook, webhook_secret))
    if slack is not None:
        destinations.append(Slack(slack))
    if otlp is not None:
        destinations.append(Otlp(otlp, otlp_headers))
    if not destinations:
        raise InputError("there is nowhere to forward to; give --webhook, --slack or --otlp")
    return destinations
