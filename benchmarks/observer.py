"""A submission beside a local run, an upload's memory, and proofs in a long log."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import psutil

from benchmarks.measuring import COMMAND, IMAGE, Row, medians, output, ratio, watched
from sandbox.evidence import keys
from sandbox.observer import transparency_log as ledger
from sandbox.observer.store import Store
from sandbox.verifier import transparency_log


def growth_during(work, process: psutil.Process) -> float:
    before = peak = process.memory_info().rss
    (working := threading.Thread(target=work)).start()
    while working.is_alive():
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    return (peak - before) / 1e6


def submissions(folder: Path) -> Iterator[Row]:
    local, holder = (
        watched(folder, "idle", agent={"command": ["true"]}),
        [COMMAND, "serve", "--data", "served"],
    )
    output([*holder, "suite", "add", "idle", "idle.yaml"])
    os.environ["MYTHOS_SANDBOX_TOKEN"] = output([*holder, "token", "issue", "vendor", "idle"])
    server = psutil.Popen([*holder, "--port", "0"], stdout=subprocess.PIPE, text=True)
    tags = set(output(["docker", "images", "--format", "{{.Repository}}:{{.Tag}}"]).split())
    try:
        url = re.search(r"http\S+", server.stdout.readline())[0]
        submit = partial(output, [COMMAND, "run", "--image", IMAGE, "idle", "--observer", url])
        size = int(output(["docker", "inspect", "--format", "{{.Size}}", IMAGE])) / 1e6
        yield Row(
            f"An observer's growth over an upload of {size:.0f} MB", growth_during(submit, server), " MB", 50
        )
        # The observer readies its next proxy after each run, which must not count against the local one.
        ours, _, theirs = medians(submit, partial(time.sleep, 1), partial(output, local), rounds=9)
        yield ratio("A submission, against the local run", ours, theirs, 1.5)
    finally:
        server.terminate()
        for tag in (
            set(
                output(
                    ["docker", "images", "--format", "{{.Repository}}:{{.Tag}}", "mythos-sandbox-upload"]
                ).split()
            )
            - tags
        ):
            output(["docker", "rmi", tag])


def notary_of(folder: Path, size: int) -> ledger.TransparencyLog:
    store = Store(folder / f"log-{size}", create=True)
    with store.writing() as database:
        for number in range(size):
            ledger.append(
                database, transparency_log.AttemptStarted(plan=str(number), trial=1), "vendor", "agent"
            )
    return ledger.TransparencyLog(store, "observer", keys.local_signer())


def rows(folder: Path) -> Iterator[Row]:
    yield from submissions(folder)
    long, short = (partial(notary_of(folder, size).later, "7", 5) for size in (100_000, 100))
    yield Row("A proof in a log of 100,000 entries", len(long().attestation.entries[0].proof), " hashes", 17)
    yield ratio("  the time to make it, against a log of 100", *medians(long, short, rounds=50), 3)
