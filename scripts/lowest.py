"""Prints every runtime dependency but torch, pinned at its lower bound, for `make lowest`."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [group for name, group in project["optional-dependencies"].items() if name != "dev"]
for group in (project["dependencies"], *extras):
    for requirement in group:
        name = re.match(r"[\w.-]+", requirement)[0]
        if name in ("evenhand", "torch"):
            continue
        versions, semicolon, marker = requirement.partition(";")
        if not (bound := re.search(r">=\s*([\w.]+)", versions)):
            sys.exit(f"{name} has no lower bound in pyproject.toml; give it one with >=.")
        print(f"{name}=={bound[1]}{semicolon}{marker}")
