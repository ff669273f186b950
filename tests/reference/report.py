"""Usage: report.py PAGE [SCREENSHOTS]. Uses the report of tests/cli/report.rs in the Chromium that $CHROMIUM names."""

import os
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

HOSTILE = "<img src=x onerror=document.title='run'></script>"


def check_browser(page):
    status, cards = page.locator("#cards [role=status]"), page.locator("#cards .card")
    expect(status).to_contain_text("44 procedures, page 1 of 8")
    first = cards.first.inner_text()
    page.locator("#cards").get_by_text("Next").click()
    expect(status).to_contain_text("page 2 of 8")
    assert cards.first.inner_text() != first

    page.select_option("[name=reason]", "missing-video")
    expect(status).to_have_text("3 procedures")
    expect(cards.first).to_contain_text("it has no clip")
    page.select_option("[name=reason]", "")
    page.select_option("[name=split]", "validation")
    expect(cards.first.locator(".tag")).to_have_text("validation")
    assert set(cards.locator(".tag").all_inner_texts()) == {"validation"}
    page.select_option("[name=split]", "")
    page.select_option("[name=category]", HOSTILE)
    expect(status).to_have_text("2 procedures")
    expect(cards.first.locator("h3")).to_contain_text(HOSTILE)
    page.select_option("[name=category]", "")

    # This word is in a step, and in no title.
    page.fill("[name=search]", "MARMALADE")
    expect(status).to_have_text("2 procedures")
    expect(cards.first.locator("li").first).to_contain_text(HOSTILE)
    assert cards.locator("a").count() == 0
    page.fill("[name=search]", "boil egg")
    expect(cards.first).to_contain_text("Boil an Egg")


def check_playing(page):
    clip = page.locator("#cards .clip").first
    clip.hover()
    page.wait_for_function("clip => clip.firstChild.naturalWidth === 4 * 176", arg=clip.element_handle())
    shown = """clip => [0, 130, 250, 370].map(time => {
        const [playing] = clip.firstChild.getAnimations();
        playing.pause();
        playing.currentTime = time;
        return Math.round(clip.getBoundingClientRect().x - clip.firstChild.getBoundingClientRect().x);
    })"""
    assert clip.evaluate(shown) == [0, 176, 352, 528]


def check_the_rest(page):
    left, right = (column.bounding_box() for column in page.locator(".family .beside").first.locator("> div").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
    for words in ["Table 1", "Clips by length", "Brightness of the picture", "Training loss", "Acc by number of steps"]:
        expect(page.get_by_text(words).first).to_be_visible()
    assert page.locator(".mistake").count() > 0 and page.locator("svg.scatter").count() == 2
    expect(page.get_by_text("unaligned: without alignment")).to_be_visible()
    assert page.title() == "hvo report"


def main(file, screenshots=None):
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=os.environ["CHROMIUM"], args=quiet)
        backgrounds, faults = set(), []
        for scheme, width in [("light", 1280), ("dark", 1280), ("light", 390)]:
            page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 900}, offline=True)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("requestfailed", lambda request: faults.append(request.url))
            page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
            page.goto(Path(file).resolve().as_uri())
            check_browser(page)
            check_playing(page)
            if width > 1000:
                check_the_rest(page)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            if screenshots:
                page.screenshot(path=Path(screenshots) / f"{scheme}-{width}.png", full_page=True)
        assert len(backgrounds) == 2 and not faults, faults


if __name__ == "__main__":
    main(*sys.argv[1:])
