"""The page of `hvo align --out`, as a reader meets it in Chromium."""

import json
import os
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright


def check_playing(page, steps):
    time = "document.querySelector('video').currentTime"
    page.wait_for_function("document.querySelector('video').readyState > 0")
    page.evaluate("document.querySelector('video').playbackRate = 8")
    last, first = steps[-1], steps[0]
    page.get_by_label(f"Play step {last['number']}").click()
    page.wait_for_function(f"{time} > {last['start'] + 1}")
    page.wait_for_function("document.querySelector('video').paused")
    assert last["end"] <= page.evaluate(time) < page.evaluate("document.querySelector('video').duration") - 1

    page.evaluate("document.querySelector('video').playbackRate = 0.1")
    page.locator("li button").first.press("Enter")
    expect(page.locator("li button").first).to_have_attribute("aria-current", "step")
    assert abs(page.evaluate(time) - first["start"]) < 5


def check_timeline(page, steps):
    whole = page.locator(".timeline").bounding_box()
    seconds = page.evaluate("document.querySelector('video').duration")
    for step, button in zip(steps, page.locator(".timeline button").all(), strict=True):
        assert abs((button.bounding_box()["x"] - whole["x"]) / whole["width"] - step["start"] / seconds) < 0.01


def main(file, result, screenshots=None):
    all_steps = json.loads(Path(result).read_text())["procedures"][0]["steps"]
    steps = [step | {"number": number} for number, step in enumerate(all_steps, 1) if step["start"] is not None]
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=os.environ["CHROMIUM"], args=quiet)
        faults = []
        for scheme, width in [("light", 1280), ("dark", 390)]:
            page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 800}, offline=True)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
            page.goto(Path(file).resolve().as_uri())
            for step, item in zip(all_steps, page.locator("li").all(), strict=True):
                expect(item).to_contain_text(step["text"])
                assert ("Not found" in item.inner_text()) == (step["start"] is None)
            check_playing(page, steps)
            check_timeline(page, steps)
            expect(page.locator(".unplayable")).to_be_hidden()
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            if screenshots:
                page.screenshot(path=Path(screenshots) / f"{scheme}-{width}.png")
        assert not faults, faults


if __name__ == "__main__":
    main(*sys.argv[1:])
