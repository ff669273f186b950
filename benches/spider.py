"""The crawl benchmark's peer: a Scrapy spider for the fields that hvo extracts. Usage: spider.py SITEMAP OUT."""

import re
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from scrapy.crawler import CrawlerProcess
from scrapy.spiders import SitemapSpider

OWN_TEXT = ".//text()[not(ancestor::script or ancestor::noscript or ancestor::sup[contains(@class, 'reference')])]"


def tidy(pieces: list[str]) -> str:
    return " ".join("".join(pieces).split())


def step_of(item: Any, response: Any, video_root: str) -> dict[str, object]:
    headline = tidy(item.css("div.step > b.whb").xpath(OWN_TEXT).getall())
    clip = item.css("div.mwimg video.m-video::attr(data-src)").get()
    picture = item.css("div.mwimg img.whcdn::attr(data-srclarge)").get()
    return {
        "headline": headline,
        "text": tidy(item.css("div.step").xpath(OWN_TEXT).getall()).removeprefix(headline).strip(),
        "video": clip and video_root + quote(clip),
        "image": picture and response.urljoin(picture),
        "image_licence": item.css(".image_details ::text").re_first(r'"licensing":"(.*)"'),
    }


class Articles(SitemapSpider):  # type: ignore[misc]
    name = "articles"

    def parse(self, response: Any) -> Iterator[dict[str, object]]:
        video_root = re.search(r'videoRoot:"([^"]+)"', response.text)
        revision = re.search(r'"wgCurRevisionId":(\d+)', response.text)
        page = {
            "url": response.url,
            "revision": revision and revision[1],
            "title": tidy(response.css("h1#section_0 ::text").getall()),
            "categories": response.css("ul#breadcrumb li a::text").getall()[1:],
            "language": response.xpath("/html/@lang").get(),
            "translation_of": response.css("link[hreflang=en]::attr(href)").get(),
        }
        for section in response.css("div.section.steps"):
            items = section.css("ol.steps_list_2 > li")
            yield page | {
                "kind": tidy(section.css(".altblock ::text").getall()),
                "section": tidy(section.css(".mw-headline::text").getall()),
                "steps": [step_of(item, response, video_root[1] if video_root else "") for item in items],
            }


if __name__ == "__main__":
    settings = {"ROBOTSTXT_OBEY": True, "LOG_LEVEL": "WARNING", "TELNETCONSOLE_ENABLED": False, "DOWNLOAD_DELAY": 0}
    process = CrawlerProcess(settings | {"FEEDS": {sys.argv[2]: {"format": "jsonlines"}}})
    process.crawl(Articles, sitemap_urls=[sys.argv[1]])
    process.start()
