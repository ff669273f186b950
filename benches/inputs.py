"""Real material in every form that hvo imports, at any scale."""

import csv
import gzip
import html
import json
import shutil
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from common import DATA, run, write_records

IMPORTED = ["steps.jsonl", "steps.csv", "markdown", "lists", "recipes", "pages", "images", "folders", "subtitled"]
# These are the counts at the scale of 1.
PROCEDURES, FILES, VIDEOS, STEPS = 300, 30, 9, 6
Record = dict[str, Any]


def write(folder: Path, scale: int) -> Path:
    with gzip.open(DATA / "procedures/wikihow-general.jsonl.gz", "rt", encoding="utf-8") as lines:
        records = [json.loads(line) for line in islice(lines, PROCEDURES * scale)]
    for name in [*IMPORTED[2:], "whole", "clips", "stills", "narrated"]:
        (folder / name).mkdir(parents=True)
    write_text(folder, [{key: record[key] for key in ("id", "title", "steps")} for record in records], scale)
    write_images(folder, scale)
    write_videos(folder, records, scale)
    write_talk(folder, scale)
    return folder


def headlines(record: Record) -> list[str]:
    return [" ".join((step.get("headline") or step["text"]).split()) for step in record["steps"]]


def write_text(folder: Path, records: list[Record], scale: int) -> None:
    write_records(folder / "steps.jsonl", records)
    long = [record for record in records if len(record["steps"]) >= STEPS][:scale]
    write_records(folder / "few.jsonl", ({"title": one["title"], "steps": headlines(one)[:STEPS]} for one in long))
    with (folder / "steps.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ([record["id"], record["title"], step] for record in records for step in headlines(record))
        csv.writer(file).writerows([["procedure", "title", "text"], *rows])
    pages = cycle(sorted((DATA / "wikihow-pages").glob("en_2020*.html")))
    for number, record in enumerate(records[: FILES * scale]):
        numbered = "".join(f"{at}. {step}\n" for at, step in enumerate(headlines(record), 1))
        (folder / f"markdown/{number}.md").write_text(f"# {record['title']}\n\n{numbered}", encoding="utf-8")
        (folder / f"lists/{number}.txt").write_text(numbered, encoding="utf-8")
        recipe = json.dumps({"@type": "Recipe", "recipeInstructions": list(map(html.escape, headlines(record)))})
        (folder / f"recipes/{number}.html").write_text(f'<html><script type="application/ld+json">{recipe}</script>')
        page = next(pages).read_text(encoding="utf-8").replace("www.wikihow.com/", f"www.wikihow.com/{number}-")
        (folder / f"pages/{number}.html").write_text(page, encoding="utf-8")


def write_images(folder: Path, scale: int) -> None:
    frames = sorted((DATA / "procedures/youcook2/frames").iterdir())
    for number, frame in enumerate(frames[: FILES * scale * 3]):
        procedure = folder / f"images/dish-{number // 3}"
        procedure.mkdir(exist_ok=True)
        shutil.copyfile(frame, procedure / f"{number % 3 + 1}.jpg")


def write_videos(folder: Path, records: list[Record], scale: int) -> None:
    vlogs = sorted((DATA / "clips/vlogs/videos").iterdir())
    episodes = map(json.loads, (DATA / "clips/droid/procedures.jsonl").read_bytes().splitlines())
    for number, (video, record, episode) in enumerate(zip(vlogs[: VIDEOS * scale], records, episodes, strict=False)):
        shutil.copyfile(video, folder / f"whole/{number}.mp4")
        shutil.copyfile(video, folder / f"subtitled/{number}.mp4")
        cues = (f"00:0{at}.000 --> 00:0{at + 1}.000\n{step}\n\n" for at, step in enumerate(headlines(record)[:3]))
        (folder / f"subtitled/{number}.vtt").write_text("WEBVTT\n\n" + "".join(cues), encoding="utf-8")
        (folder / f"folders/episode-{number}").mkdir()
        for at, step in enumerate(episode["steps"], 1):
            shutil.copyfile(DATA / "clips/droid" / step["video"], folder / f"folders/episode-{number}/{at}.mp4")


def write_talk(folder: Path, scale: int) -> None:
    """The start of a screencast: as sound, with its subtitles, as clips and as stills."""
    talk, seconds = DATA / "narrated/linux-basic-commands.webm", 60 * scale
    start = ["ffmpeg", "-t", seconds, "-i", talk]
    run("ffmpeg", "-t", seconds / 3, "-i", talk, "-vn", "-ac", 1, "-ar", 16_000, folder / "talk.wav")
    run(*start, "-c", "copy", folder / "narrated/talk.webm")
    shutil.copyfile(talk.with_suffix(".srt"), folder / "narrated/talk.srt")
    run(*start, "-r", STEPS / 60, folder / "stills/%d.jpg")
    segments = ["-f", "segment", "-segment_time", 60 / STEPS, "-reset_timestamps", 1]
    run(*start, "-an", "-preset", "ultrafast", "-r", 5, "-g", 10, *segments, folder / "clips/%d.mp4")
