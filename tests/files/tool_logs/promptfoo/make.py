"""Runs promptfoo with its echo provider, and writes its output beside this file."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
QUIET = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
CITIES = ["Paris", "Lima", "Nairobi", "Oslo"]


def tests(*named):
    """The second assertion passes for a short answer."""
    return [
        {
            "vars": {"city": city},
            "metadata": {"category": "short" if len(city) == 4 else "long"},
            "assert": [
                {"type": "contains", "value": city} | ({"metric": "names"} if named else {}),
                {"type": "javascript", "value": "output.length < 12"}
                | ({"metric": "brief"} if named else {}),
            ],
        }
        for city in CITIES
    ]


FAILS_ON_LIMA = "if (output.includes('Lima')) throw new Error('no Lima');\nreturn output + ' now';"
GRADED = ["factuality", "model-graded-closedqa", "llm-rubric", "context-faithfulness"]
GRADER = """
module.exports = class {
  id() { return 'grader'; }
  async callApi(prompt) {
    if (/old Paris(?!,)/.test(prompt)) return { error: 'The grader has gone fishing' };
    const good = prompt.includes('Paris');
    if (prompt.includes('factuality says')) {
      return { output: JSON.stringify({ category: good ? 'C' : 'D', reason: 'Compared' }) };
    }
    if (prompt.includes('closedqa says')) return { output: good ? 'Y' : 'N' };
    if (prompt.includes('rubric says')) {
      return { output: JSON.stringify({ pass: good, score: +good, reason: 'Read' }) };
    }
    return { output: 'verdict: ' + (good ? 'yes' : 'no') };
  }
};
"""
RUNS = {
    # Two providers on one prompt, one of which fails once.
    "providers": (
        {
            "prompts": ["Visit {{city}}"],
            "providers": [
                {"id": "echo", "label": "old", "transform": FAILS_ON_LIMA},
                {"id": "echo", "label": "new"},
            ],
            "tests": tests(),
        },
        [],
    ),
    # One provider on two prompts, with named metrics, twice.
    "prompts": (
        {
            "prompts": [
                {"label": "old", "raw": "Please visit {{city}}"},
                {"label": "new", "raw": "Visit {{city}}"},
            ],
            "providers": ["echo"],
            "tests": tests("named"),
        },
        ["--repeat", "2"],
    ),
    # Each kind of grader is down for "old" on Paris. On Lima it works, and finds both wrong.
    "graders": (
        {
            "prompts": ["{{city}}"],
            "providers": [
                {"id": "echo", "label": name, "transform": f"'{name} ' + output"}
                for name in ("old", "new")
            ],
            "defaultTest": {"options": {"provider": "file://grader.js"}},
            "tests": [
                {
                    "vars": {"city": city, "query": city, "context": f"old {city}, new {city}"},
                    "assert": [
                        {
                            "type": kind,
                            "value": f"{kind} says",
                            "threshold": 0.5,
                            "metric": "judged",
                        },
                        {"type": "contains", "value": city, "metric": "names"},
                    ],
                }
                for kind in GRADED
                for city in CITIES[:2]
            ],
        },
        [],
    ),
}

with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    settings = {f"PROMPTFOO_DISABLE_{name}": "1" for name in QUIET}
    settings |= {"PROMPTFOO_CONFIG_DIR": scratch, "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0"}
    Path("grader.js").write_text(GRADER)
    for name, (config, flags) in RUNS.items():
        Path("config.json").write_text(json.dumps(config))
        command = ["promptfoo", "eval", "-c", "config.json", "--no-cache", "-o", f"{name}.json"]
        subprocess.run([*command, *flags], env=os.environ | settings, check=True)
        # A stack trace names the folders of the computer that ran it.
        output = re.sub(r'\\n    at [^"]*', "", Path(f"{name}.json").read_text())
        (HERE / f"{name}.json").write_text(output)
