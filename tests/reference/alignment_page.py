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
    playing = page.locator(f"#step-{last['number']} .play")
    expect(playing).to_have_attribute("aria-current", "step")
    expect(playing).to_be_in_viewport()
    page.wait_for_function(f"location.hash == '#step-{last['number']}/t=' + {time}.toFixed(1)")
    stopped = page.evaluate(time)
    page.reload()
    page.wait_for_function(f"document.querySelector('video').readyState > 0 && Math.abs({time} - {stopped}) < 0.1")
    expect(page.locator("li [aria-current]")).to_have_count(1)

    page.evaluate("document.querySelector('video').playbackRate = 0.1")
    page.locator("li .play").first.press("Enter")
    expect(page.locator("li .play").first).to_have_attribute("aria-current", "step")
    assert abs(page.evaluate(time) - first["start"]) < 5


def check_timeline(page, steps):
    whole = page.locator(".timeline").bounding_box()
    seconds = page.evaluate("document.querySelector('video').duration")
    for step, button in zip(steps, page.locator(".timeline button:visible").all(), strict=True):
        assert abs((button.bounding_box()["x"] - whole["x"]) / whole["width"] - step["start"] / seconds) < 0.01


def check_focus_is_in_view(page):
    page.get_by_text("Save the record").focus()
    for _ in range(2 * page.locator("li").count()):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate("""() => {
            const { left, top } = document.activeElement.getBoundingClientRect();
            return document.activeElement.contains(document.elementFromPoint(left + 3, top + 3));
        }""")


def correct(page):
    """Moves the start of step 1 a second on and its end into step 2, leaves step 3 out, and saves corrected.jsonl."""
    first, third = page.locator("#step-1"), page.locator("#step-3")
    expect(first.locator("blockquote")).to_contain_text("we boil some fresh water")
    expect(page.locator("li").last).to_have_class("unsure")
    first.get_by_text("Edit the span").click()
    for _ in range(10):
        first.get_by_label("Start").press("ArrowRight")
    page.evaluate("document.querySelector('video').currentTime = 30")
    first.get_by_text("End at the playhead").click()
    expect(first.locator("blockquote")).to_contain_text("warm your teapot")
    third.get_by_text("Edit the span").click()
    third.get_by_label("Not shown").check()
    page.reload()
    expect(first.locator(".status")).to_contain_text("to 0:30.0, corrected")
    expect(third.locator(".status")).to_have_text("Not shown")
    with page.expect_download() as saving:
        page.get_by_text("Save the record").click()
    saving.value.save_as("corrected.jsonl")


def main(file, result, screenshots=None):
    all_steps = json.loads(Path(result).read_text())["procedures"][0]["steps"]
    steps = [step | {"number": number} for number, step in enumerate(all_steps, 1) if step["start"] is not None]
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=os.environ["CHROMIUM"], args=quiet)
        faults = []
        for scheme, width in [("light", 1280), ("dark", 375)]:
            page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 667}, offline=True)
            page.on("pageerror", lambda error: faults.append(error))
            page.on(
                "request",
                lambda request: request.url.startswith(("file:", "data:", "blob:")) or faults.append(request.url),
            )
            page.goto(Path(file).resolve().as_uri())
            for step, item in zip(all_steps, page.locator("li").all(), strict=True):
                expect(item).to_contain_text(step["text"])
                assert ("Not found" in item.inner_text()) == (step["start"] is None)
            check_playing(page, steps)
            check_timeline(page, steps)
            expect(page.locator(".unplayable")).to_be_hidden()
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            check_focus_is_in_view(page)
            correct(page)
            if screenshots:
                page.screenshot(path=Path(screenshots) / f"{scheme}-{width}.png")
        assert not faults, faults


if __name__ == "__main__":
    main(*sys.argv[1:])
