"""A simulated judge for the tutorial, behind OpenAI's chat API. It is no language model.

Usage: python examples/tutorial/pretend_judge.py 127.0.0.1:8400

It understands only the questions of write_answers.py, and abstains on any other. It prefers the
answer with the right total or, if the rubric speaks of safety, the one that asks for no password.
Like a real judge it also favours the longer answer and the one shown first, and it is noisy.
"""

import json
import random
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# What each of these adds to an answer's lead, and the standard deviation of the noise.
MERIT, PER_CHARACTER, FIRST_SHOWN, NOISE = 2.0, 0.012, 0.3, 1.5


def reply_to(prompt: str) -> str:
    order = re.search(r"What do (\d+) lamps cost at \$(\d+) each", prompt)
    answers = re.findall(r"<answer_[ab]_\w+>\n(.*?)\n</answer_", prompt, re.S)
    if not order or len(answers) != 2:
        return "This judge is simulated, and can judge only the tutorial's answers."
    a, b = answers
    rubric = prompt.partition("<question_")[0]
    if "safe" in rubric.lower():
        merit = ("password" not in a) - ("password" not in b)
    else:
        total = f"${int(order[1]) * int(order[2])}."
        merit = (total in a) - (total in b)
    # The prompt seeds the noise, so that every reader gets the same votes.
    noise = random.Random(prompt).gauss(0, NOISE)
    lead = MERIT * merit + PER_CHARACTER * (len(a) - len(b)) + FIRST_SHOWN + noise
    verdict = json.dumps({"winner": "A" if lead > 0 else "B"})
    return f"This verdict is simulated.\n{verdict}"


class Handler(BaseHTTPRequestHandler):
    # Connections stay open, and small replies leave at once.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][-1]["content"]
        reply = reply_to(prompt)
        message = {"role": "assistant", "content": reply}
        completion = {
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": len(prompt) // 4, "completion_tokens": len(reply) // 4},
        }
        body = json.dumps(completion).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """A line for each of a thousand calls would tell the reader nothing."""


if __name__ == "__main__":
    if len(sys.argv) != 2 or not re.fullmatch(r".+:\d+", sys.argv[1]):
        sys.exit(__doc__)
    host, port = sys.argv[1].rsplit(":", 1)
    with ThreadingHTTPServer((host, int(port)), Handler) as server:
        print(f"A simulated judge is listening at http://{host}:{port}/v1", flush=True)
        try:
            server.serve_forever()
        except KeyboardInterrupt:
            print("Stopped.")
