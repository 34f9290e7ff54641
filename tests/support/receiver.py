"""An HTTP server on loopback that stands where a webhook, Slack or a collector would.

Run as `python -m tests.support.receiver PORT FILE`, it is a process that can be killed.
"""

import base64
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes that sign tests").decode()


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(length := int(self.headers["content-length"]))
        if len(body) < length:  # The sender was killed.
            self.close_connection = True
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        status, headers, body = self.server.take(Request(self.path, headers, body))
        self.send_response(status)
        for name, value in {**headers, "content-length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    """Gives the (status, headers, body) in `answers` first, and then `status` with nothing else."""

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.requests, self.answers, self.status = [], [], 200
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def take(self, request):
        answer = self.answers.pop(0) if self.answers else (self.status, {}, b"")
        self.requests.append(request)
        return answer


def recorded(file):
    lines = file.read_text().split("\n")[:-1]
    return [Request(p, h, base64.b64decode(body)) for p, h, body in map(json.loads, lines)]


def _serve(port, file):
    def take(request):
        line = json.dumps([request.path, request.headers, base64.b64encode(request.body).decode()])
        with open(file, "ab", buffering=0) as record:
            record.write(f"{line}\n".encode())
        time.sleep(0.02)  # So that a kill often falls between a request and its answer.
        return 200, {}, b""

    server = Receiver(int(port))
    server.take = take
    print("Receiving", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
