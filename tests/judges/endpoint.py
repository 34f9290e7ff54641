"""An OpenAI-compatible endpoint on loopback, which answers as a test tells it to."""

import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import evenhand as eh

A, B, TIE = ('{"winner": "A"}', '{"winner": "B"}', '{"winner": "tie"}')


@dataclass
class Request:
    headers: dict
    body: dict

    @property
    def prompt(self):
        return self.body["messages"][0]["content"]

    def answer(self, side):
        return re.search(rf"<answer_{side}_(\w+)>\n(.*)\n</answer_{side}_\1>", self.prompt, re.S)[2]


def completion(content, finish_reason="stop", prompt_tokens=100, refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 7}
    return 200, {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage}


def prefers_longer(request):
    return A if len(request.answer("a")) > len(request.answer("b")) else B


class Endpoint(ThreadingHTTPServer):
    """`respond` returns a reply's text, or a status and a body."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}/v1", []
        self.respond = prefers_longer
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def judge(self, name="judge", **options):
        return eh.Judge(name, **{"model": name, "base_url": self.url, **options})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request({name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        reply = self.server.respond(request)
        status, content = completion(reply) if isinstance(reply, str) else reply
        is_page = isinstance(content, str)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "text/html" if is_page else "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write((content if is_page else json.dumps(content)).encode())

    def log_message(self, *_):
        pass


def answers(prompts=10, models=("small-1", "large-2")):
    return [
        {
            "prompt_id": p,
            "prompt": f"Question {p}?",
            "model": model,
            "answer": f"Reply {p}" + "!" * n,
        }
        for p in range(prompts)
        for n, model in enumerate(models)
    ]
