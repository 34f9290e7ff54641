"""The command that delivers events to webhooks, Slack and OpenTelemetry."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evenhand._cli.groups import with_groups
from evenhand._cli.options import GatewayFlags, comma_separated
from evenhand._cli.repeats import SingleFlagCommand
from evenhand._core.extras import needs_extra


class DiscreetCommand(SingleFlagCommand):
    """The parser would print a word that it does not expect, and here that may be a secret."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.allow_extra_args = ctx.ignore_unknown_options = True
        if extra := super().parse_args(ctx, args):
            if flag := re.match(r"--[a-z-]{1,20}(?==|$)", extra[0]):
                ctx.fail(f"No such option: {flag[0]}")
            ctx.fail("a value has no flag before it; it is not shown, as it may be a secret")
        return extra


@dataclass
class DestinationFlags:
    webhook: Annotated[
        str | None,
        Option(
            metavar="URL",
            envvar="EVENHAND_WEBHOOK",
            help="Post each event to this URL, as a CloudEvent in JSON.",
        ),
    ] = None
    webhook_secret: Annotated[
        str | None,
        Option(
            metavar="whsec_...",
            envvar="EVENHAND_WEBHOOK_SECRET",
            help="Sign the posts to --webhook with this secret, which is whsec_ followed by "
            "a key in base64.",
        ),
    ] = None
    slack: Annotated[
        str | None,
        Option(
            metavar="URL",
            envvar="EVENHAND_SLACK",
            help="Post a sentence about each event to this Slack incoming webhook.",
        ),
    ] = None
    otlp: Annotated[
        str | None,
        Option(
            metavar="URL",
            envvar="EVENHAND_OTLP",
            help="Send each event as a log record to this OpenTelemetry collector, over "
            "OTLP/HTTP (usually port 4318). /v1/logs is added if the URL lacks it.",
        ),
    ] = None
    otlp_headers: Annotated[
        str | None,
        Option(
            metavar="NAME=VALUE,...",
            envvar="EVENHAND_OTLP_HEADERS",
            help="HTTP headers for --otlp, as in authorization=Bearer%20KEY,x-team=evals.",
        ),
    ] = None


@with_groups
def forward(
    *,
    destinations: DestinationFlags,
    kind: Annotated[
        list[str] | None,
        Option(
            "--kind",
            metavar="KIND,...",
            envvar="EVENHAND_FORWARD_KINDS",
            help="The kinds of event to deliver, separated by commas. Choose from result, "
            "decision, failure, cancellation, batch, retraction, settings, pin, unpin "
            "and window.  [default: result,decision,failure]",
        ),
    ] = None,
    state: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            envvar="EVENHAND_FORWARD_STATE",
            help="The file that records how far each destination has come, so that a restart "
            "carries on from there.  [default: forward.json in your user state folder]",
        ),
    ] = None,
    gateway: GatewayFlags,
) -> None:
    """Send events to a webhook, Slack or OpenTelemetry.

    Follows a gateway's jobs and boards until you stop it. Give at least one destination. Other
    users of this computer can read a command line, so put URLs and secrets in the environment
    variables.
    """
    from evenhand._client.address import Target

    with needs_extra("forward", "forwarding"):
        from evenhand._forward import forwarder
        from evenhand._forward.destinations.choosing import chosen_destinations
        from evenhand._forward.kinds import chosen_kinds

    forwarder.forward(
        Target(gateway.server, gateway.token, gateway.tls, gateway.ca_file),
        chosen_destinations(**vars(destinations)),
        chosen_kinds(comma_separated(kind) if kind else None),
        state,
    )
