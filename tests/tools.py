"""Programs that some tests need. `.ci/run` installs them all, so in CI none may be missing."""

import os
import shutil

import pytest


def tool(name):
    if path := shutil.which(name):
        return path
    return (pytest.fail if os.getenv("CI") else pytest.skip)(f"{name} is not on PATH")
