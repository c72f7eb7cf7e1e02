"""Ten times the bytes, and ten times the events: each recorded, judged and then verified."""

import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

from websockets.sync.server import serve

from benchmarks.measuring import COMMAND, Row, ratio, time_and_peak, watched
from tests.support.servers import WebServer

# The kernel merges a process's events on one file while they wait, so it goes round many.
OPENS = """
import itertools, os, sys, time
os.mkdir("/dev/shm/many")
paths = [f"/dev/shm/many/{number}" for number in range(20_000)]
for count, path in enumerate(itertools.islice(itertools.cycle(paths), int(sys.argv[1]))):
    os.close(os.open(path, os.O_RDONLY | os.O_CREAT))
    count % 100 or time.sleep(0.002)
"""
SOCKET = """
import asyncio, websockets
async def main():
    async with websockets.connect("ws://files.test/") as link:
        for _ in range(1000): await link.send(bytes(10**6))
asyncio.run(main())
"""
BOMB = """
import gzip, requests
body = gzip.compress(bytes(10**7)) * 100
assert requests.post("https://api.test/", body, headers={"Content-Encoding": "gzip"}).status_code == 400
"""


def respond(handler) -> None:
    megabytes = int(handler.path[1:])
    handler.begin(content_length=megabytes * 10**6)
    for _ in range(megabytes):
        handler.wfile.write(bytes(10**6))


def measure(folder: Path, least_events: int = 0, **scenario: object) -> tuple[float, float]:
    out = folder / "run"
    costs = [
        time_and_peak(each)
        for each in (watched(folder, "large", "--out", out, **scenario), [COMMAND, "verify", str(out)])
    ]
    with (out / "trials/1/events.jsonl").open("rb") as log:
        assert (events := sum(1 for _ in log)) >= least_events, events
    shutil.rmtree(out)
    return sum(seconds for seconds, _ in costs), max(peak for _, peak in costs)


def peak_with(folder: Path, code: str) -> float:
    def drain(link) -> None:
        for _ in link:
            pass

    with serve(drain, "127.0.0.1", 0, max_size=None) as sockets:
        threading.Thread(target=sockets.serve_forever, daemon=True).start()
        services = {
            "files.test": {"forward": f"http://127.0.0.1:{sockets.socket.getsockname()[1]}"},
            "api.test": {"http": [{}]},
        }
        keys = {
            "services": services,
            "allow": {"network": ["*.test"]},
            "agent": {"command": ["python3", "-c", code]},
        }
        return measure(folder, image="mythos-sandbox/toolbox", checks={"exit_code": 0}, **keys)[1]


def scaling(what: str, large: tuple[float, float], small: tuple[float, float]) -> Iterator[Row]:
    yield ratio(f"{what}, against a tenth: time", large[0], small[0], 11)
    yield Row("  memory", large[1] / small[1], "x", 1.5, f"{large[1]:.0f} MB and {small[1]:.0f} MB")
    yield Row("  peak", large[1], " MB", 300, "all processes")


def rows(folder: Path) -> Iterator[Row]:
    server = WebServer(respond).start()
    keys = {
        "services": {"files.test": {"forward": f"http://127.0.0.1:{server.port}"}},
        "allow": {"network": ["files.test"]},
    }
    fetch = ["curl", "--fail", "--silent", "--output", "/dev/null"]
    sizes = [
        measure(folder, agent={"command": [*fetch, f"https://files.test/{size}"]}, **keys)
        for size in (1000, 100)
    ]
    server.stop()
    yield from scaling("A 1 GB download", *sizes)
    counts = [
        measure(folder, count, agent={"command": ["python3", "-c", OPENS, str(count)]})
        for count in (10**6, 10**5)
    ]
    yield from scaling("A million events", *counts)
    for what, code in (("1 GB over a WebSocket", SOCKET), ("A body that unpacks to 1 GB", BOMB)):
        yield Row(f"{what}: peak", peak_with(folder, code), " MB", 300, "all processes")
