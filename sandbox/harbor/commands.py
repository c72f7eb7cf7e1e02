"""The commands that a task has run in its containers. As in Harbor, bash runs each of the task's own."""

import math
import shlex

from sandbox.harbor.images import SOLUTION, STEPS
from sandbox.harbor.task import TaskStep
from sandbox.harbor.task_file import Healthcheck

TESTS = ["bash", "-c", "[ -x /tests/test.sh ] || chmod +x /tests/test.sh; /tests/test.sh"]
ORACLE = ["bash", "-c", f'{SOLUTION}/solve.sh || echo "solve.sh exited with $?" >&2']
"""Only the tests say whether a solution is right, and not its status."""

NOTHING = ["bash", "-c", "true"]
"""The `setup` of a task that needs none. Any setup keeps the agent from being process 1, as Harbor does."""
KEEP_ALIVE = ("sh", "-c", "sleep infinity")
ENTRY_SECONDS = 15
_STARTED = "/dev/shm/.entrypoint-done"
_UNTIL_IDLE = f"""\
for ((tick = 0, idle = 0; tick < {ENTRY_SECONDS * 10} && idle < 5; tick++)); do
    sleep 0.1
    busy=0
    for stat in /proc/[0-9]*/stat; do
        {{ read -r line <"$stat"; }} 2>/dev/null && [[ $line == *") "[RDt]" "* ]] && ((busy++))
    done
    ((idle = busy > 1 ? 0 : idle + 1))
done; true"""
"""Gives servers time to listen, as Harbor's own slower start does. This shell is always one busy process."""
_UNTIL_HANDED_OVER = f"""\
for _ in {{1..{ENTRY_SECONDS * 10}}}; do
    [ -e {_STARTED} ] && rm {_STARTED} && break
    kill -0 $! 2>/dev/null || {{ echo "the task's entry point has ended" >&2; exit 1; }}
    sleep 0.1
done"""


def start(entrypoint: tuple[str, ...], command: tuple[str, ...]) -> list[str]:
    """Starts what the container would start with, and ends once that has settled."""
    if command != KEEP_ALIVE:
        return ["bash", "-c", f'"$@" &\n{_UNTIL_IDLE}', "bash", *entrypoint, *command]
    if not entrypoint:
        return NOTHING
    tells = ("sh", "-c", f": > {_STARTED}; exec sleep infinity")
    return ["bash", "-c", f'"$@" &\n{_UNTIL_HANDED_OVER}\n{_UNTIL_IDLE}', "bash", *entrypoint, *tells]


def until_healthy(check: Healthcheck) -> tuple[list[str], float]:
    """A command that repeats the check until it passes or has no tries left, and how long that can take."""
    early = math.ceil(check.start_period_sec / max(check.start_interval_sec, 0.1))
    tries = early + max(check.retries, 1)
    script = f"""\
for ((try = 1; ; try++)); do
    timeout {check.timeout_sec:g} bash -c "$1" && exit
    ((try < {tries})) || exit 1
    ((try <= {early})) && sleep {check.start_interval_sec:g} || sleep {check.interval_sec:g}
done"""
    longest = check.timeout_sec + max(check.interval_sec, check.start_interval_sec)
    return ["bash", "-c", script, "bash", check.command], tries * longest + 10


def begin(step: TaskStep, *, with_solution: bool) -> list[str] | None:
    """Puts a step's files in the working folder, and runs their setup.sh."""
    kept, lines = shlex.quote(f"{STEPS}/{step.name}"), []
    if step.name and with_solution:
        lines += [f"rm -rf {SOLUTION}/*", f"cp -R {kept}/solution/. {SOLUTION}"]
    if step.workdir:
        lines.append(f"cp -R {kept}/workdir/. .")
        lines += ['bash "$PWD/setup.sh"'] if (step.workdir / "setup.sh").is_file() else []
    return ["bash", "-c", " && ".join(lines)] if lines else None
