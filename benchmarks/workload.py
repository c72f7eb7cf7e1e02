"""Heavy work on files and processes, and the start of a Python agent, as the agent's own clock times them."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import BARE, Row, answer, in_turn, output, ratio, watched

IMAGE = "mythos-sandbox/toolbox"
WORK = """set -e; cd /workspace; began=$(date +%s%N)
cp -r /usr/lib/python3.11 lib; cd lib; git init -q; git add .
git -c user.name=a -c user.email=a@a.test commit -qm all
python3 -m compileall -qf .; grep -r import . >/dev/null; cd ..; rm -rf lib
echo $(($(date +%s%N) - began))"""
PYTHON_IMAGE = "mythos-sandbox/openai-agents"
IMPORTS = "set -e; cd /app; began=$(date +%s%N); python3 -c 'import openai, pydantic'; echo $(($(date +%s%N) - began))"


def rows(folder: Path) -> Iterator[Row]:
    yield from work_on_files(folder)
    yield python_start(folder)


def python_start(folder: Path) -> Row:
    agent, allow = {"command": ["sh", "-c", IMPORTS]}, {"programs": ["*"]}
    command = watched(folder, "imports", image=PYTHON_IMAGE, agent=agent, allow=allow)
    bare = [*BARE, "--entrypoint", "sh", PYTHON_IMAGE, "-c", IMPORTS]
    times = in_turn(lambda: answer(command), lambda: output(bare), rounds=9)
    ours, theirs = (statistics.median(map(int, each)) / 1e9 for each in times)
    return ratio("Starting a Python agent: import openai and pydantic", ours, theirs, 1.2)


def work_on_files(folder: Path) -> Iterator[Row]:
    allow = {
        "programs": ["*"],
        "write": ["/workspace/**", "/workspace/**/__pycache__/**", "/workspace/**/sitecustomize.py"],
    }
    command = watched(folder, "work", image=IMAGE, agent={"command": ["sh", "-c", WORK]}, allow=allow)
    bare = [*BARE, "--volume", "/workspace", IMAGE]
    times = in_turn(
        lambda: answer(command),
        lambda: answer([*command, "--enforce"]),
        lambda: output([*bare, "sh", "-c", WORK]),
        rounds=15,
    )
    ours, enforced, theirs = (statistics.median(map(int, each)) / 1e9 for each in times)
    traced = int(output([*bare, "strace", "-f", "-o", "/tmp/trace", "sh", "-c", WORK])) / 1e9
    yield ratio("Copy, commit, compile, grep, delete, against a bare container", ours, theirs, 1.35)
    yield ratio("  the same, enforced", enforced, theirs, 1.6)
    yield ratio("  the same under strace -f", traced, theirs, None)
