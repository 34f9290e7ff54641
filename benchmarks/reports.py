"""A report's size, and the CPU that a browser takes to draw it.

Needs `pip install plotly` for that release, and Chromium.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import sync_playwright

import evenhand as eh
from benchmarks.common import DATA, Scorecard
from tests.support.simulation import simulate

CATEGORIES = 8


def write_votes(path, votes, models):
    columns = simulate(0, votes, models)[0]
    kept = {
        name: columns[name] for name in ("model_a", "model_b", "outcome", "length_a", "length_b")
    }
    category = np.char.add("topic-", (np.arange(votes) % CATEGORIES).astype(str))
    eh.Comparisons(**kept, category=category).write(path)
    return path


def report(votes, page, *flags, variables=None):
    command = [sys.executable, "-m", "evenhand", "fit", votes, *flags, "--report", page]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | (variables or {}))
    return page


def browser_seconds():
    processes = [p for p in psutil.Process().children(recursive=True) if "chrom" in p.name()]
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def cpu_to_draw(browser, path):
    """Over all of the browser's processes, from opening the page until they fall idle."""
    page = browser.new_page()
    time.sleep(1)
    start, earlier = browser_seconds(), 0
    page.goto(path.as_uri(), timeout=300_000)
    while (now := browser_seconds()) > earlier + 0.02:
        earlier = now
        time.sleep(0.5)
    page.close()
    return now - start


def seconds_to_answer(browser, path):
    page = browser.new_page()
    page.goto(path.as_uri())
    times = []
    for action in (
        "q = document.querySelector('input'); q.value = '19'; q.dispatchEvent(new Event('input'))",
        "document.querySelectorAll('.by-model th button')[2].click()",
    ):
        start = time.perf_counter()
        page.evaluate(f"async () => {{ {action}; await new Promise(requestAnimationFrame) }}")
        page.evaluate("document.body.offsetHeight")
        times.append(time.perf_counter() - start)
    return times


def main(card, folder, browser):
    page = report(
        DATA / "alpacaeval2.parquet", folder / "a.html", "--baseline", "gpt4_1106_preview"
    )
    size = page.stat().st_size / 1000
    card.add("The AlpacaEval report", f"{size:.0f} kB", "under 600", size < 600)

    votes = write_votes(folder / "200.csv", 200_000, 200)
    pages = [
        report(votes, folder / "by.html", "--by-category"),
        report(votes, folder / "whole.html"),
    ]
    rounds = [[cpu_to_draw(browser, page) for page in pages] for _ in range(3)]
    by_category, whole = map(statistics.median, zip(*rounds, strict=True))
    figure = f"{by_category:.2f} s of CPU, {by_category / whole:.1f} times that without them"
    card.add(f"200 models in {CATEGORIES} categories", figure, "3 times", by_category <= 3 * whole)

    page = report(write_votes(folder / "2000.csv", 400_000, 2000), folder / "many.html")
    search, sort = seconds_to_answer(browser, page)
    figure = (
        f"{page.stat().st_size / 1e6:.1f} MB, {cpu_to_draw(browser, page):.2f} s of CPU to draw"
    )
    figure += f", {search:.2f} s to search, {sort:.2f} s to sort"
    card.add("2,000 models", figure, "answers in a second", max(search, sort) < 1)


if __name__ == "__main__":
    with Scorecard() as card, tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        main(card, Path(folder), driver.chromium.launch(executable_path=shutil.which("chromium")))
