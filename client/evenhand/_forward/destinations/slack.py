"""A sentence for one of Slack's incoming webhooks."""

import html
import json
import re

from evenhand._forward.destinations.base import Destination, Post
from evenhand._forward.notices import Notice

LONGEST_MESSAGE = 3_000
# Slack finds @channel, #room, :emoji:, URLs and bare domains even in text that has no markup.
# A zero-width space after the sign stops that, and leaves the text looking the same.
_SIGNS = re.compile(r"[@#:](?=\S)|[.。．｡](?=[^\W\d])")


class Slack(Destination):
    name = "slack"

    def post(self, notice: Notice) -> Post:
        message = {
            "text": _inert(notice.text),
            "mrkdwn": False,
            "parse": "none",
            "link_names": False,
            "unfurl_links": False,
            "unfurl_media": False,
        }
        return Post({"content-type": "application/json"}, json.dumps(message).encode())


def _inert(text: str) -> str:
    # Slack decodes only &amp;, &lt; and &gt;, so quotes stay as they are.
    text = html.escape(_SIGNS.sub("\\g<0>\u200b", text), quote=False)
    if len(text) > LONGEST_MESSAGE:
        text = re.sub(r"&\w*$", "", text[: LONGEST_MESSAGE - 1]) + "…"
    return text
