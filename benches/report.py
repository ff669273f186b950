"""The report on 100,000 procedures, from disk in Chromium: its first view, its list and its search."""

import gzip
import json
import random
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from common import DATA, hvo, report, write_records
from playwright.sync_api import Browser, sync_playwright

PROCEDURES = 100_000
ROUNDS = 3
# A rare word, the commonest, and the start that most words have.
SEARCHES = ["marmalade", "the and you", "s"]


def records() -> Iterator[object]:
    """Each has 7 steps of wikiHow's, drawn by lot, with their whole text."""
    with gzip.open(DATA / "procedures/wikihow-general.jsonl.gz", "rt", encoding="utf-8") as lines:
        real = [json.loads(line) for line in lines]
    with (DATA / "procedures/wikihow-video-articles.jsonl").open(encoding="utf-8") as lines:
        steps = [step for line in lines for step in json.loads(line)["steps"]]
    texts = [{key: step.get(key, "") for key in ("headline", "text")} for step in steps]
    lot = random.Random(0)
    for number in range(PROCEDURES):
        yield {"id": str(number), "title": lot.choice(real)["title"], "steps": lot.sample(texts, 7)}


def seconds_to_show(browser: Browser, address: str, selector: str) -> float:
    """In a new page, so that nothing is loaded yet."""
    times = []
    for _ in range(ROUNDS):
        page = browser.new_page()
        start = time.perf_counter()
        page.goto(address, wait_until="commit")
        page.wait_for_function("selector => document.querySelector(selector)", arg=f"section:not([hidden]) {selector}")
        times.append(time.perf_counter() - start)
        page.close()
    return statistics.median(times)


def measure(scratch: Path) -> None:
    hvo(scratch, "import", write_records(scratch / "a.jsonl", records()))
    hvo(scratch, "build", "--require=text", "--groups-only", "--set=dataset.pairwise.enabled=false")
    cost = hvo(scratch, "report")
    megabytes = sum(file.stat().st_size for file in (scratch / "report").rglob("*")) / 1e6
    print(f"  written in {cost.seconds:.0f} s and {cost.megabytes:.0f} MB of memory, and takes {megabytes:.0f} MB")
    page = (scratch / "report/index.html").as_uri()
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        report("seconds to the first view", seconds_to_show(browser, page, "table"), at_most=1)
        report("seconds to the list", seconds_to_show(browser, f"{page}#procedures", ".card"), at_most=1)
        for words in SEARCHES:
            seconds = seconds_to_show(browser, f"{page}#procedures/search={words}", "[role=status]:not(:empty)")
            report(f"seconds to open it and search for {words!r}", seconds, at_most=2)
