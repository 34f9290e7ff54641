"""Receives the webhooks of `evenhand forward`, checks each signature, and prints each event once.

Usage: EVENHAND_WEBHOOK_SECRET=whsec_... python examples/receiver.py HOST:PORT
"""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

webhook = Webhook(os.environ["EVENHAND_WEBHOOK_SECRET"])
seen: set[str] = set()  # A real receiver would keep these ids in its database.


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            event = webhook.verify(body, dict(self.headers))
        except (WebhookVerificationError, ValueError):
            # After any answer but 2xx, the forwarder keeps the event and sends it again.
            self.send_error(401, "The signature is missing, wrong or too old")
            return
        if event["id"] not in seen:
            seen.add(event["id"])
            print(f"Verified {event['type']}: {event['data']['text']}", flush=True)
        self.send_response(204)
        self.end_headers()


host, port = sys.argv[1].rsplit(":", 1)
with HTTPServer((host, int(port)), Receiver) as server:
    print(f"Listening on http://{host}:{port}", flush=True)
    server.serve_forever()
