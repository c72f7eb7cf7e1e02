"""The `command` check: a command's exit status, its output, and the reward that it left."""

import json
import math
from contextlib import suppress
from dataclasses import replace

from sandbox.config.check_files import Reward
from sandbox.config.checks import CommandCheck
from sandbox.config.paths import in_full
from sandbox.evidence.events import Commanded
from sandbox.messages import quoted
from sandbox.scoring.checks.base import CannotRun, Failure, NoVerdict
from sandbox.scoring.checks.texts import text_failure
from sandbox.timeline.timeline import Timeline


def _outcome(index: int, timeline: Timeline) -> Commanded | None:
    return next((e for e in timeline.events.of(Commanded) if e.check == index and not e.untouched), None)


def command_failure(check: CommandCheck, index: int, timeline: Timeline) -> Failure | None:
    ran = _outcome(index, timeline)
    failure = outcome_failure(check, ran, timeline)
    if failure and ran and ran.put_back:
        note = f"It ran without the agent's {quoted(ran.put_back[0])}: see `programs`"
        return replace(failure, reason=f"{failure.reason}. {note}")
    return failure


def reward_of(check: CommandCheck, index: int, timeline: Timeline) -> float | None:
    with suppress(CannotRun):
        if check.reward and (ran := _outcome(index, timeline)) and not ran.timed_out:
            return _reward(check.reward, ran, timeline)
    return None


def outcome_failure(check: CommandCheck, ran: Commanded | None, timeline: Timeline) -> Failure | None:
    line = quoted(" ".join(check.run))
    if ran is None or ran.problem:
        raise CannotRun(f"{line}: {ran.problem}" if ran else f"{line} was never started")
    if ran.timed_out:
        return Failure("timed_out", f"{line} was stopped after {check.timeout:g} s", check.timeout)
    output = timeline.trial.content(ran.output).decode(errors="replace")
    last_line = output.strip().rpartition("\n")[2]
    ending = f": {quoted(last_line)}" if last_line else ""
    if ran.exit_code != check.exit_code and (not check.reward or "exit_code" in check.model_fields_set):
        reason = f"{line} exited with {ran.exit_code}{ending}"
        return Failure("wrong_exit_code", reason, check.exit_code, ran.exit_code)
    if check.reward:
        if ran.reward_file is None:
            files = " or ".join(map(in_full, check.reward.file))
            raise NoVerdict(f"{line} left no reward in {files}, and exited with {ran.exit_code}{ending}")
        if (reward := _reward(check.reward, ran, timeline)) < (least := check.reward.at_least):
            reason = f"{line} gave a reward of {reward:g}, where {least:g} is needed{ending}"
            return Failure("low_reward", reason, least, reward)
    if check.reads_text and ran.output and ran.output.truncated:
        raise NoVerdict(f"{line} printed more than can be stored")
    return text_failure(check, output, f"the output of {line}")


def _reward(wanted: Reward, ran: Commanded, timeline: Timeline) -> float:
    text = timeline.trial.content(ran.reward).decode("utf-8-sig", "replace").strip()
    with suppress(ValueError, OverflowError, RecursionError):
        if (numbers := _numbers(text, wanted.key)) and all(map(math.isfinite, numbers)):
            return min(numbers)
    what = f"number under {quoted(wanted.key)}" if wanted.key else "number, or object of numbers"
    raise NoVerdict(f"{ran.reward_file} holds no {what}: it is {quoted(text)}")


def _numbers(text: str, key: str | None) -> list[float]:
    """Those that count. Empty if one of them is something else."""
    if not text.startswith("{"):
        return [] if key or "_" in text else [float(text)]
    found = json.loads(text)
    values = [found.get(key or "reward")] if key or "reward" in found else list(found.values())
    return list(map(float, values)) if all(isinstance(value, int | float) for value in values) else []
