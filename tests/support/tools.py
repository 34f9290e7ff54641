"""Programs and files that some tests need. In CI none may be missing."""

import os
import shutil

import pytest


def missing(why):
    (pytest.fail if os.getenv("CI") else pytest.skip)(why)


def tool(name):
    return shutil.which(name) or missing(f"{name} is not on PATH")
