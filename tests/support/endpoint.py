"""An OpenAI-compatible endpoint on loopback, which answers as a test tells it to."""

import json
import random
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
    path: str = ""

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

    daemon_threads = send_retry_after = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}/v1", []
        self.respond, self.headers = prefers_longer, {}
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def judge(self, name="judge", **options):
        return eh.Judge(name, **{"model": name, "base_url": self.url, **options})

    def hang(self, _request):
        """A `respond` that keeps the caller waiting for as long as the endpoint is open."""
        self.closed.wait()
        return A

    def server_close(self):
        self.closed.set()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request({name.lower(): value for name, value in self.headers.items()}, body)
        request.path = self.path
        self.server.requests.append(request)
        reply = self.server.respond(request)
        status, content = completion(reply) if isinstance(reply, str) else reply
        is_page = isinstance(content, str)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "text/html" if is_page else "application/json")
            if self.server.send_retry_after:
                self.send_header("Retry-After-Ms", "1")
            for name, value in self.server.headers.items():
                self.send_header(name, value)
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


def graded(rates, prompts, seed=0):
    """Answers of "new" and "old", sorted by category, for `prefers_good` to judge.

    `rates` gives each category's chance that the good answer is the candidate's.
    """
    luck, rows = random.Random(seed), []
    for category, rate in rates.items():
        for number in range(prompts):
            good = "new" if luck.random() < rate else "old"
            shared = {"prompt_id": f"{category}{number}", "prompt": f"{category} {number}?"}
            for model in ("new", "old"):
                text = ("Good" if model == good else "Poor") + "." * luck.randrange(40)
                rows.append(shared | {"category": category, "model": model, "answer": text})
    return rows


def prefers_good(prompt):
    """Takes a request, or a prompt as a function judge does."""
    return A if re.search(r"<answer_a_\w+>\nGood", getattr(prompt, "prompt", prompt)) else B
