"""Runs Label Studio on loopback, casts made-up votes through its API, and exports them here."""

import json
import os
import secrets
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import requests

HERE = Path(__file__).resolve().parent
STARTUP_SECONDS = 400
LAYOUT = """<View>
  <Text name="question" value="$prompt"/>
  <Pairwise name="better" toName="answer1,answer2"/>
  <Text name="answer1" value="$answer1"/>
  <Text name="answer2" value="$answer2"/>
</View>"""
# The model on the left, the one on the right, and the choice. The last task is never opened.
TASKS = [
    ("new", "old", "left"),
    ("old", "new", "right"),
    ("old", "new", "left"),
    ("new", "old", "left"),
    ("new", "old", "skip"),
    ("old", "new", None),
]


def export(url, token):
    def call(method, path, body=None):
        headers = {"Authorization": f"Token {token}"}
        reply = requests.request(method, f"{url}/api/{path}", json=body, headers=headers)
        reply.raise_for_status()
        return reply.json()

    project = call("POST", "projects/", {"title": "Pairs", "label_config": LAYOUT})["id"]
    for n, (left, right, choice) in enumerate(TASKS, 1):
        answers = {"new": f"It is {2 * n}.", "old": f"About {2 * n + 1}, I think."}
        data = {"prompt": f"What is {n} + {n}?", "answer1": answers[left]}
        data |= {"answer2": answers[right], "model1": left, "model2": right}
        task = call("POST", "tasks/", {"project": project, "data": data})["id"]
        # As the editor's Pairwise tag writes it.
        vote = {"from_name": "better", "to_name": "better", "type": "pairwise"}
        votes = [] if choice == "skip" else [vote | {"value": {"selected": choice}}]
        if choice:
            body = {"result": votes, "was_cancelled": choice == "skip"}
            call("POST", f"tasks/{task}/annotations/", body)
    return call("GET", f"projects/{project}/export?exportType=JSON&download_all_tasks=true")


with tempfile.TemporaryDirectory() as scratch:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_hex(20)
    flags = f"--no-browser --internal-host 127.0.0.1 --port {port} --data-dir {scratch}"
    flags += f" --username script@example.com --password {secrets.token_hex(8)}"
    flags += f" --user-token {token} --enable-legacy-api-token"
    quiet = {"COLLECT_ANALYTICS": "0", "LATEST_VERSION_CHECK": "0"}
    quiet |= {"SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": "", "LABEL_STUDIO_BASE_DATA_DIR": scratch}
    server = subprocess.Popen(["label-studio", "start", *flags.split()], env=os.environ | quiet)
    try:
        for _ in range(STARTUP_SECONDS):
            with socket.socket() as probe:
                if server.poll() is not None or probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(1)
        tasks = export(f"http://127.0.0.1:{port}", token)
        (HERE / "export.json").write_text(json.dumps(tasks))
    finally:
        server.terminate()
        server.wait()
