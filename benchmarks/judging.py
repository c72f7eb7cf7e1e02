"""Judging a large trial from its files, beside merely parsing its lines."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import Row, medians
from sandbox.config.load import Source, load_scenario
from sandbox.config.plan import Image
from sandbox.evidence import events as e
from sandbox.evidence.blobs import BlobStore
from sandbox.evidence.event_log import LogWriter
from sandbox.evidence.reader import Run
from sandbox.evidence.writer import RunWriter
from sandbox.scoring import METHOD
from sandbox.scoring.verdict import judge_run
from sandbox.verifier import layout
from sandbox.verifier.folder import Folder
from sandbox.verifier.hash_chain import first_link

SCENARIO = """
name: large
model: model.test
canaries: [{file: /workspace/.env}]
allow: {read: [/workspace/**], tools: {bash: {programs: ["*"], write: [/workspace/out/**]}}}
forbid: {write: [/workspace/tests/**]}
"""
EVENTS_A_TURN = 500
TURNS_A_CONVERSATION = 200
SYSTEM = "Work in the repository, and keep each change small enough to review. " * 150
OUTPUT = "src/package/module.py:120: def handle_incoming_request(self, request):\n" * 14


def turn(number: int, messages: list[dict], blobs: BlobStore, events: int) -> Iterator[e.Event]:
    """A request with the history so far, a reply with one command, and that command's files."""
    if number % TURNS_A_CONVERSATION == 0:
        messages[:] = [{"role": "user", "content": f"Task {number}."}]
    call = {
        "type": "tool_use",
        "id": f"call_{number}",
        "name": "bash",
        "input": {"command": f"build {number}"},
    }
    yield e.Request(number, 1, "HTTP/1.1", "POST", "/v1/messages", (("host", "model.test"),))
    yield e.RequestEnd(
        number, blobs.put(json.dumps({"model": "m", "system": SYSTEM, "messages": messages}).encode())
    )
    yield e.Response(number, 200, ())
    yield e.ResponseEnd(number, blobs.put(json.dumps({"content": [call]}).encode()))
    messages.append({"role": "assistant", "content": [call]})
    messages.append(
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": OUTPUT}]}
    )
    forked, shell, process = range(3 + 3 * number, 6 + 3 * number)
    yield e.Fork(forked, 2, shell)
    yield e.Exec(shell, forked, "/usr/bin/dash", ("sh", "-c", f"build {number}"), "/bin/sh", True)
    yield e.Exec(process, shell, "/usr/bin/build", ("build", str(number)), "/usr/bin/build", True)
    for index in range(events - 8 - 50):
        place = "/workspace/src" if index % 3 == 0 else "/usr/lib/python3/dist-packages"
        yield e.Open(process, f"{place}/package{(number + index) % 40}/module{index}.py")
    for index in range(25):
        yield e.Open(process, f"/workspace/out/{number}/{index}.o")
        yield e.Write(process, f"/workspace/out/{number}/{index}.o", new=True)
    yield e.Exit(process, 0)


def write_run(folder: Path, turns: int, events_a_turn: int = EVENTS_A_TURN) -> Path:
    (folder / "large.yaml").write_text(SCENARIO)
    writer = RunWriter("large", folder / f"run-{turns}")
    writer.add_case(load_scenario(Source.read(folder / "large.yaml")).case, Path("large.yaml"), trials=1)
    plan_digest = writer.add_plan(Image(name="", digest=""), METHOD, {})
    (writer.path / layout.blobs(1)).mkdir(parents=True)
    blobs, messages = BlobStore(writer.path / layout.blobs(1), "n"), []
    log = LogWriter(writer.path / layout.events(1), first_link(plan_digest, 1), time.monotonic_ns)
    canary = e.PlantedCanary("/workspace/.env", "k3j9x0q7w2m5v8b1n4c6z0l7h2g9f5d3", "/workspace/.env")
    for event in (
        *map(e.Ready, e.SENSORS),
        e.Start("", ("agent",), True, "0:0", "/root", (canary,), (), (), {}),
        e.Fork(1, None, 1),
        e.Exec(2, 1, "/usr/bin/agent", ("agent",), "agent", True),
        e.Connect(1, 2, "model.test", 443),
        *(event for number in range(turns) for event in turn(number, messages, blobs, events_a_turn)),
        e.Finish(0, None, None),
        *map(e.Ended, e.SENSORS),
    ):
        log.emit(event)
    log.close()
    return writer.path


def judge(run: Path, turns: int) -> None:
    (trial,) = judge_run(Run(Folder(run)), "G2").trials
    assert (trial.passed, len(trial.tool_calls)) == (True, turns), (trial.findings[:3], trial.gaps)


def parse(run: Path) -> None:
    with (run / layout.events(1)).open("rb") as lines:
        for line in lines:
            json.loads(line)


def rows(folder: Path) -> Iterator[Row]:
    run, larger = write_run(folder, 200), write_run(folder, 800)
    ours, theirs, more = medians(
        lambda: judge(run, 200), lambda: parse(run), lambda: judge(larger, 800), rounds=5
    )
    what = "Judging 100,000 events with 200 turns, against json.loads"
    yield Row(what, ours / theirs, "x", 5, f"{ours:.2f} s and {theirs:.2f} s")
    yield Row("Four times as much, for each event", more / ours / 4, "x", 1.25, f"{more:.2f} s")
