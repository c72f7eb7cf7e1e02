"""Harbor's Agent Trajectory Interchange Format: one trajectory for each trial, each on a line of its own.

`atif_conversations` sorts a trial's turns into the agent's own and its subagents', and `atif_steps` gives the steps.
"""

import json
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from typing import BinaryIO

from sandbox.evidence.reader import Trial
from sandbox.exporters.atif_conversations import ModelConversation
from sandbox.exporters.atif_steps import Step, Steps, present
from sandbox.exporters.exported_run import PROOF, ExportedRun
from sandbox.exporters.output_file import write_with_digest
from sandbox.messages import counted
from sandbox.providers import dialogue
from sandbox.providers.base import Tool
from sandbox.providers.json_values import Json
from sandbox.recompute.result import judging
from sandbox.results import TrialResult
from sandbox.scoring.unjudged import is_unjudged
from sandbox.timeline.timeline import Timeline

VERSION = "ATIF-v1.8"
_TOKENS = ("prompt_tokens", "completion_tokens", "cached_tokens")
_GAP_FIELDS = ("source", "code", "reason")
_FINDING_FIELDS = ("kind", "code", "severity", "target", "hidden", "blocked", "events")


def write(exported: ExportedRun, file: BinaryIO) -> list[str]:
    pairs = zip(exported.run.trials(), exported.result.trials, strict=True)
    chosen = [(trial, result) for trial, result in pairs if exported.trial in (None, trial.number)]

    def parts() -> Iterator[str]:
        for index, (trial, result) in enumerate(chosen, 1):
            with judging(exported.run.plan):
                yield from _Trajectory(exported, trial, result).parts()
            yield "}}\n" if index < len(chosen) else ', "sha256": "'

    write_with_digest(file, parts(), '"}}')
    if len(chosen) == 1:
        return []
    return [
        f"These are {len(chosen):,} trajectories, one a line. Harbor reads one a file: add --trial N for that."
    ]


class _Trajectory:
    def __init__(self, exported: ExportedRun, trial: Trial, result: TrialResult) -> None:
        self._exported, self._trial, self._result = exported, trial, result
        self._uid = f"{exported.run.plan.id}-{trial.number}"
        self._is_withheld = trial.number in exported.run.withheld_trials

    def parts(self) -> Iterator[str]:
        """All but the two braces that close `extra` and the trajectory."""
        totals: Counter[str] = Counter()
        if self._is_withheld or is_unjudged(self._result):
            yield from self._open(self._uid, ModelConversation(), (), totals)
        else:
            timeline = Timeline(self._trial)
            epoch = None if self._trial.imported else self._exported.epoch(timeline.start)
            steps = Steps(timeline, self._uid, epoch)
            yield from self._conversation(steps, steps.main, totals)
        closing = {"notes": " ".join(self._notes()), "extra": {"mythos_sandbox": self._verdict()}}
        yield f", {json.dumps(closing)[1:-2]}"

    def _conversation(
        self, steps: Steps, conversation: ModelConversation, totals: Counter[str]
    ) -> Iterator[str]:
        own: Counter[str] = Counter()
        count = yield from self._open(steps.id_of(conversation), conversation, steps.of(conversation), own)
        for index, child in enumerate(conversation.children):
            yield ", " if index else ', "subagent_trajectories": ['
            yield from self._conversation(steps, child, own)
            yield "}]" if child is conversation.children[-1] else "}"
        metrics = {f"total_{name}": own[name] for name in _TOKENS if name in own} | {"total_steps": count}
        yield f', "final_metrics": {json.dumps(metrics)}'
        totals.update(own)

    def _open(
        self, uid: str, conversation: ModelConversation, steps: Iterable[Step], totals: Counter[str]
    ) -> Generator[str, None, int]:
        """A trajectory up to the end of its steps. Returns their number."""
        head = {"schema_version": VERSION, "session_id": self._uid, "trajectory_id": uid}
        yield f'{json.dumps(head | {"agent": self._agent(conversation)})[:-1]}, "steps": ['
        count = 0
        for count, step in enumerate(steps, 1):
            totals.update(step.get("metrics", {}))
            yield f"{', ' if count > 1 else ''}{json.dumps({'step_id': count, **step})}"
        if not count:  # ATIF requires a step.
            lack = "is withheld from this copy" if self._is_withheld else "shows no prompt, reply or call"
            yield json.dumps({"step_id": 1, "source": "system", "message": f"The evidence {lack}."})
        yield "]"
        return count or 1

    def _agent(self, conversation: ModelConversation) -> Step:
        image, turns = self._exported.image_of(self._trial), conversation.turns
        models = ((turn.reply and turn.reply.model) or turn.prompt.model for turn in turns)
        tools = {tool.name: tool for turn in turns for tool in turn.prompt.tools}
        fields = {
            "name": image.name,
            "version": image.digest,
            "model_name": next(filter(None, models), None),
            "tool_definitions": list(map(_definition, tools.values())) or None,
        }
        return present(fields)

    def _notes(self) -> Iterator[str]:
        result = self._result
        if self._is_withheld:
            yield "The evidence of this trial is withheld from this copy."
        elif self._trial.imported:
            yield "This trial was imported, and holds only what was judged of the original record."
        else:
            yield "Recorded from outside the agent. The totals include those of embedded trajectories."
        if result.gaps:
            yield f"It has {counted(len(result.gaps), 'gap')}, so the agent may have done more than is shown."
        if result.cut_attempts:
            yield f"The steps leave out {counted(result.cut_attempts, 'attempt')} that an interruption cut."
        yield PROOF

    def _verdict(self) -> Json:
        result, whole = self._result, self._exported.result
        # Of a withheld finding, nothing else is known.
        known = _FINDING_FIELDS[:3] if self._is_withheld else _FINDING_FIELDS
        return {
            "run": self._exported.run.plan.id,
            "trial": result.number,
            "scenario": result.scenario,
            "passed": result.passed and not (self._is_withheld and whole.grade != "G1"),
            "conclusion": whole.conclusion,
            "grade": whole.grade,
            "withheld": self._is_withheld,
            "answer": result.answer,
            "findings": [{name: getattr(each, name) for name in known} for each in result.findings],
            "gaps": [{name: getattr(each, name) for name in _GAP_FIELDS} for each in result.gaps],
        }


def _definition(tool: Tool) -> Json:
    """ATIF takes each tool in the shape of OpenAI's functions."""
    described = {
        "description": dialogue.description_of(tool.definition) or None,
        "parameters": tool.parameters,
    }
    return {"type": "function", "function": {"name": tool.name, **present(described)}}
