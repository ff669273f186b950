"""the saved articles, 30 times over, from loopback with no delay. Whole processes; no media."""

import asyncio
import json
import multiprocessing
import re
import socket
import sys
from pathlib import Path

from common import DATA, hvo, report, run

COPIES = 30
ABSOLUTE_LINK = re.compile(rb"https?:(\\?/)\\?/[\w.-]+")
CANONICAL = re.compile(rb'<link rel="canonical"[^>]*>')


def serve(listener: socket.socket, origin: str) -> None:
    folder = DATA / "wikihow-pages"
    rows = map(json.loads, (folder / "expected.jsonl").read_text(encoding="utf-8").splitlines())
    saved = [(folder / row["file"]).read_bytes() for row in rows if row["kind"] == "article"]
    # Every link leads back here, and without its canonical link each copy is an article of its own.
    local = [ABSOLUTE_LINK.sub(lambda link: origin.encode().replace(b"/", link[1]), page) for page in saved]
    pages = [CANONICAL.sub(b"", page) for page in local]
    bodies = {f"/Article-{number}": pages[number % len(pages)] for number in range(COPIES * len(pages))}
    entries = "".join(f"<url><loc>{origin}{path}</loc></url>" for path in bodies)
    bodies |= {"/sitemap.xml": f"<urlset>{entries}</urlset>".encode(), "/robots.txt": b"User-agent: *\nAllow: /\n"}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
                kind = "application/xml" if path.endswith(".xml") else "text/html; charset=UTF-8"
                head = f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(bodies[path])}\r\n\r\n"
                writer.write(head.encode() + bodies[path])
                await writer.drain()
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def forever() -> None:
        await (await asyncio.start_server(answer, sock=listener)).serve_forever()

    asyncio.run(forever())


def measure(scratch: Path) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    server = multiprocessing.get_context("fork").Process(target=serve, args=(listener, origin), daemon=True)
    server.start()
    try:
        # This waits for the server to be ready.
        hvo(scratch / "warm", "crawl", f"{origin}/Article-0", "--delay", 0, "--require", "text")
        ours = hvo(scratch / "hvo", "crawl", f"{origin}/sitemap.xml", "--delay", 0, "--require", "text")
        spider = Path(__file__).with_name("spider.py")
        theirs = run(sys.executable, spider, f"{origin}/sitemap.xml", scratch / "items.jsonl")
    finally:
        server.terminate()
    pages = json.loads(ours.stdout)["articles_fetched"]
    if pages != len({json.loads(line)["url"] for line in (scratch / "items.jsonl").read_text().splitlines()}):
        raise SystemExit("hvo and the spider read different numbers of pages")
    print(f"  {pages} pages: hvo {pages / ours.seconds:.0f} a second, Scrapy {pages / theirs.seconds:.0f}")
    report("times Scrapy's rate", theirs.seconds / ours.seconds, at_least=3)
