"""Usage: report.py PAGE. Uses the report of tests/cli/report.rs in the Chromium that $CHROMIUM names.

It leaves the marks that it makes in marks.jsonl.
"""

import io
import json
import os
import re
import sys
from pathlib import Path
from urllib.parse import parse_qs

from PIL import Image, ImageStat
from playwright.sync_api import expect, sync_playwright

HOSTILE = "<img src=x onerror=document.title='run'></script>"


def shown(page, selector):
    return page.locator(f"section:not([hidden]) {selector}")


def status(page):
    return shown(page, "[role=status]")


def open_tab(page, name):
    page.get_by_role("navigation").get_by_text(name, exact=True).click()
    expect(shown(page, "h1")).to_have_text(name)


def pixels_of(locator):
    return Image.open(io.BytesIO(locator.screenshot())).convert("RGB")


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url


def check_pictures_at_rest(page):
    open_tab(page, "Procedures")
    page.mouse.move(0, 0)
    page.wait_for_function("[...document.querySelectorAll('.items img')].every(img => img.naturalWidth > 0)")
    clips = shown(page, ".medium").all()
    assert len(clips) >= 24
    for clip in clips[:24:4]:
        picture = pixels_of(clip)
        # Away from its corners and its label, which would make even an empty box uneven.
        inner = picture.crop((8, 8, picture.width - 8, picture.height - 30))
        assert sum(ImageStat.Stat(inner).stddev) > 15
    assert_fits(page)


def check_playing(page):
    clip = shown(page, ".opens").first
    clip.hover()
    film = clip.locator(".film")
    places = """film => [0, 210, 410, 610].map(time => {
        const [playing] = film.getAnimations();
        playing.pause();
        playing.currentTime = time;
        return Math.round(parseFloat(getComputedStyle(film).backgroundPositionX));
    })"""
    expect(film).to_be_visible()
    assert film.evaluate(places) == [0, 33, 67, 100]


def check_filters(page):
    cards = shown(page, ".card")
    expect(status(page)).to_have_text("45 procedures, page 1 of 4")
    shown(page, "[name=split]").select_option("validation")
    expect(status(page)).not_to_contain_text("45")
    assert set(cards.locator("header .tag").all_inner_texts()) == {"validation"}
    shown(page, "[name=split]").select_option("")
    shown(page, "[name=category]").select_option(HOSTILE)
    expect(status(page)).to_have_text("2 procedures")
    expect(cards.first.locator("h2")).to_have_text(HOSTILE)
    assert cards.locator("a:not([href^='#'])").count() == 0
    shown(page, "[name=category]").select_option("")

    # These words are in steps, and in no title.
    for words, found, hit in [("MARMAL", 2, "marmalade"), ("cre\u0300me 定", 1, "Crème"), ("creme", 1, "Crème")]:
        shown(page, "[name=search]").fill(words)
        expect(status(page)).to_contain_text(f"{found} procedure")
        expect(cards.first.locator("mark").first).to_have_text(hit)
    shown(page, "[name=search]").fill("boil egg")
    expect(cards.first).to_contain_text("Boil an Egg")
    assert page.evaluate("""search.marked("Don\u2019t stir the tea", search.hits("don't")).length""") == 3

    opener = cards.first.locator(".opens").first
    opener.click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    expect(shown(page, "h1")).to_have_text("Procedures")
    expect(opener).to_be_focused()


def check_that_the_place_is_kept(page):
    open_tab(page, "Procedures")
    shown(page, "[name=split]").select_option("train")
    shown(page, "[name=search]").press_sequentially("the")
    expect(page).to_have_url(re.compile("split=train/search=the$"))
    turn = shown(page, "[rel=next]")
    turn.focus()
    page.keyboard.press("Enter")
    expect(status(page)).to_contain_text("page 2 of")
    expect(turn).to_be_focused()
    titles = shown(page, ".card h2 a")
    names = titles.all_inner_texts()
    titles.last.focus()
    scroll = page.evaluate("scrollY")
    assert scroll > 0

    def is_back():
        expect(titles).to_have_text(names)
        expect(shown(page, "[name=search]")).to_have_value("the")
        expect(shown(page, "[name=split]")).to_have_value("train")
        expect(titles.last).to_be_focused()
        assert abs(page.evaluate("scrollY") - scroll) < 2

    page.keyboard.press("Enter")
    expect(shown(page, "h1")).to_have_text(names[-1])
    expect(shown(page, "h1")).to_be_focused()
    page.go_back()
    is_back()
    page.reload()
    is_back()
    page.goto("about:blank")
    page.go_back()
    is_back()


def check_a_whole_procedure(page):
    open_tab(page, "Procedures")
    shown(page, "[name=dataset]").select_option("pairwise")
    shown(page, "[name=search]").fill("printer")
    shown(page, ".card h2").get_by_text("Set up the").click()
    steps = shown(page, ".whole li")
    expect(steps).to_have_count(4)
    expect(steps.first).to_contain_text("Wait for it. " * 60 + "Crème")
    is_whole_and_wide = "text => text.scrollHeight <= text.clientHeight && text.clientWidth > 280"
    assert steps.first.locator("> div").evaluate(is_whole_and_wide)
    expect(steps.last).to_contain_text("Finished.")
    expect(steps.last).to_contain_text("closing-step")
    assert_fits(page)

    opener = steps.nth(1).locator(".opens")
    opener.click()
    dialog = page.get_by_role("dialog")
    page.wait_for_function("document.querySelector('dialog img')?.naturalWidth === 1600")
    assert dialog.locator("img").bounding_box()["width"] > 0.9 * page.viewport_size["width"]
    page.keyboard.press("ArrowRight")
    expect(dialog).to_contain_text("Step 3 of 4")
    page.reload()
    expect(dialog).to_contain_text("Step 3 of 4")
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    expect(opener).to_be_focused()


def check_marks(page):
    shown(page, ".mark").click()
    page.reload()
    open_tab(page, "Marks")
    expect(shown(page, ".facts")).to_contain_text("from tutorial")
    for marks in ["0 marks", "1 mark"]:
        shown(page, ".mark").click()
        expect(status(page)).to_have_text(marks)
    Path("lines.toml").write_text(shown(page, ".lines").inner_text())
    Path("command.txt").write_text(shown(page, ".command").inner_text())
    with page.expect_download() as download:
        page.get_by_text("Save filed.jsonl").click()
    download.value.save_as("marks.jsonl")
    mark, filed = map(json.loads, Path("marks.jsonl").read_text().splitlines())
    assert filed == {"id": "of another workspace"}
    assert mark == {"id": "a&b=#1", "collection": "tutorial", "title": "Set up the printer"}


def check_that_the_file_wins(page, file):
    """A later report's file lacks the mark that was saved, and has one that was ticked and unticked here."""
    open_tab(page, "Procedures")
    shown(page, "[name=search]").fill("boil egg")
    expect(shown(page, ".card").first).to_contain_text("Boil an Egg")
    shown(page, ".mark").first.dblclick()
    [egg] = parse_qs(shown(page, ".card h2 a").first.get_attribute("href").replace("/", "&"))["id"]
    script = file.parent / "report-files/filed-marks.js"
    before = script.read_text()
    script.write_text(f"marks.take({json.dumps([json.dumps({'id': egg})])});")
    os.utime(file, (0, file.stat().st_mtime + 60))
    page.reload()
    open_tab(page, "Marks")
    expect(status(page)).to_have_text("1 mark")
    expect(shown(page, ".card")).to_contain_text("Boil an Egg")
    script.write_text(before)


def check_links(page):
    open_tab(page, "Datasets")
    assert_fits(page)
    shown(page, ".bars").first.get_by_text("missing-video").click()
    expect(status(page)).to_have_text("4 procedures")
    expect(shown(page, ".card").first).to_contain_text("it has no clip")

    open_tab(page, "Duplicates")
    tie = shown(page, ".tie").filter(has_text="marmalade")
    left, right = (side.bounding_box() for side in tie.locator(".beside > div").all()[:2])
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
    expect(tie.locator("mark").first).to_contain_text("marmalade")
    assert_fits(page)
    tie.locator("h3 a").first.click()
    shown(page, ".facts").get_by_text("1 tie").click()
    expect(status(page)).to_contain_text("1 tie of")

    open_tab(page, "Doubts")
    expect(shown(page, ".card").first).to_contain_text("before step")
    assert shown(page, ".card").first.locator(".suspect").count() == 2
    judge = shown(page, "[name=judge] option").last.inner_text()
    shown(page, "[name=judge]").select_option(judge)
    expect(shown(page, ".card .warning a").first).to_have_text(judge)
    shown(page, ".card h2 a").first.click()
    expect(shown(page, ".whole > .warning a")).to_have_text(judge)

    open_tab(page, "Runs")
    taus = [float(cell.split()[0]) for cell in shown(page, "tbody td:nth-child(6)").all_inner_texts()]
    assert len(taus) == 2 and taus[0] >= taus[1]
    expect(shown(page, "tbody tr").first).to_contain_text("best" if taus[0] > taus[1] else "tied")
    expect(shown(page, "tbody td:nth-child(6)").first).to_be_in_viewport(ratio=1)
    expect(page.get_by_text("unaligned: without alignment")).to_be_visible()
    assert_fits(page)
    shown(page, "tbody a").first.click()
    expect(shown(page, "h2").first).to_have_text("The worst mistakes")
    assert_fits(page)
    assert shown(page, "svg text").first.bounding_box()["height"] >= 12
    shown(page, "summary").first.click()
    expect(shown(page, "details[open] tbody tr").first).to_be_visible()
    mistake = shown(page, "figcaption a").first
    name = mistake.inner_text()
    mistake.click()
    expect(shown(page, "h1")).to_have_text(name)

    page.goto(page.url.split("#")[0] + "#procedure/id=nothing")
    expect(page.get_by_role("alert")).to_have_text("The dataset wikihvo has no procedure nothing.")


def main(file):
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=os.environ["CHROMIUM"], args=quiet)
        backgrounds, faults = set(), []
        for scheme, width in [("light", 1280), ("dark", 375)]:
            page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 800}, offline=True)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("requestfailed", lambda request: "ABORTED" in request.failure or faults.append(request.url))
            page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
            page.goto(Path(file).resolve().as_uri())
            check_pictures_at_rest(page)
            check_playing(page)
            check_filters(page)
            check_that_the_place_is_kept(page)
            check_a_whole_procedure(page)
            check_marks(page)
            check_that_the_file_wins(page, Path(file))
            check_links(page)
            assert page.title().endswith("hvo report")
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2 and not faults, faults


if __name__ == "__main__":
    main(*sys.argv[1:])
