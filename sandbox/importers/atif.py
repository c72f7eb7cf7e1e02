"""Trajectories in the Agent Trajectory Interchange Format, which Harbor defines and other tools write too.

One trial is a trajectory with its subagents and its continuations, whether they are inside it or in files beside it.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated, Literal

from msgspec import Meta, Struct

from sandbox.importers.documents import Document, documents, joined, value_of
from sandbox.importers.files import Files
from sandbox.importers.formats import formats_of
from sandbox.importers.recorded import Found
from sandbox.importers.text_commands import TextCommands
from sandbox.importers.transcript import MAX_MESSAGES, Transcript, identity
from sandbox.providers.base import RunBy, ToolCall
from sandbox.providers.json_values import Json, Unreadable, arguments_from, convert, text_of

REMEDY = "Give an ATIF trajectory of version 1, such as the agent/trajectory.json of a trial in Harbor"

_PARTS = ("text", "image", "audio")


class _Part(Struct):
    type: str
    text: str | None = None


class _Call(Struct):
    function_name: Annotated[str, Meta(min_length=1)]
    arguments: Json
    tool_call_id: str | None = None
    extra: dict[str, Json] | None = None


class _Reference(Struct):
    trajectory_id: str | None = None
    session_id: str | None = None
    trajectory_path: str | None = None


class _Result(Struct):
    source_call_id: str | None = None
    content: Json = None
    subagent_trajectory_ref: list[_Reference] | None = None
    extra: dict[str, Json] | None = None


class _Observation(Struct):
    results: list[_Result]


class _Step(Struct):
    source: Literal["system", "user", "agent"]
    message: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    is_copied_context: bool | None = None
    extra: dict[str, Json] | None = None


class _Agent(Struct):
    name: str = ""
    tool_definitions: list[Json] | None = None


class _Trajectory(Struct):
    agent: _Agent
    steps: Annotated[list[dict[str, Json]], Meta(max_length=MAX_MESSAGES)]
    schema_version: Annotated[str, Meta(pattern=r"^ATIF-v1\.")] = "ATIF-v1."
    trajectory_id: str | None = None
    session_id: str | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: list[dict[str, Json]] | None = None


class _Library:
    """The files that trajectories refer to."""

    def __init__(self, given: Sequence[Sequence[Document]], files: Files) -> None:
        self._files = files
        self._read = {os.path.abspath(found[0].path): list(found) for found in given}

    def named(self, reference: str, beside: Document) -> list[Document]:
        """A reference is someone else's text, so it leads only to trajectories in the folder that it came from."""
        folder = Path(os.path.realpath(beside.path.parent))
        for name in (reference, PureWindowsPath(reference).name):
            path = Path(os.path.abspath(beside.path.parent / name))
            if os.path.isfile(path) and Path(os.path.realpath(path.parent)).is_relative_to(folder):
                if str(path) not in self._read:
                    self._read[str(path)] = documents(path, self._files.read(path))
                return found if formats_of(found := self._read[str(path)]) == ["atif"] else []
        return []

    def whole(self, first: Document) -> list[Document]:
        """The document, and all that it leads to."""
        found = [first]
        for document in found:  # It grows.
            with document.reading():
                names = list(_files_named(value_of(document.content)))
            for each in (each for name in names for each in self.named(name, document)):
                if each not in found:
                    found.append(each)
        return found


def trials(given: Sequence[Sequence[Document]], files: Files, commands: TextCommands) -> Iterator[Found]:
    library = _Library(given, files)
    wholes = [library.whole(document) for found in given for document in found]
    referred = {id(document) for whole in wholes for document in whole[1:]}
    taken: set[int] = set()
    for whole in sorted(wholes, key=lambda whole: id(whole[0]) in referred):
        if id(whole[0]) not in taken:
            taken.update(map(id, whole))
            transcript = Transcript(joined(whole), commands)
            _Reader(transcript, library).read_document(whole[0])
            with whole[0].reading():
                transcript.end()
            yield Found(whole[0], transcript.recorded())


def _files_named(fields: Json) -> Iterator[str]:
    trajectory = convert(fields, _Trajectory)
    for number, step in enumerate(trajectory.steps, 1):
        for result in _results(_step(step, number)):
            yield from filter(None, (each.trajectory_path for each in result.subagent_trajectory_ref or ()))
    for inner in trajectory.subagent_trajectories or ():
        yield from _files_named(inner)
    if trajectory.continued_trajectory_ref:
        yield trajectory.continued_trajectory_ref


def _step(fields: Json, number: int) -> _Step:
    try:
        return convert(fields, _Step)
    except Unreadable as error:
        raise Unreadable(f"step {number}: {error}") from None


def _results(step: _Step) -> list[_Result]:
    return step.observation.results if step.observation else []


class _Reader:
    def __init__(self, transcript: Transcript, library: _Library) -> None:
        self._transcript, self._library = transcript, library
        self._documents: set[int] = set()
        self._calls: set[bytes] = set()
        self._embedded: set[str] = set()

    def read_document(self, first: Document) -> None:
        pending = [first]
        while pending:
            if id(document := pending.pop(0)) not in self._documents:
                self._documents.add(id(document))
                with document.reading():
                    pending += self._read(value_of(document.content), document)

    def _read(self, fields: Json, document: Document) -> list[Document]:
        """Returns its continuation."""
        transcript, trajectory = self._transcript, convert(fields, _Trajectory)
        transcript.check_other_keys(fields, ("agent", "steps", "subagent_trajectories", "final_metrics"))
        transcript.has_tools = transcript.has_tools or bool(trajectory.agent.tool_definitions)
        match fields.get("extra"):
            case {"mythos_sandbox": {"withheld": True} | {"gaps": [_, *_]}}:
                transcript.add_gap(
                    "part_missing", "it was exported from a trial that has a gap, or is withheld"
                )
        inner = trajectory.subagent_trajectories or []
        self._embedded.update(str(each.get("trajectory_id") or each.get("session_id")) for each in inner)
        steps = [_step(step, number) for number, step in enumerate(trajectory.steps, 1)]
        # Terminus writes each command as a call, and shows the model its terminal even after a turn that has none.
        shows_screen = trajectory.agent.name.startswith("terminus") and any(step.tool_calls for step in steps)
        is_first = len(self._documents) == 1 and not self._calls
        for step, given in zip(steps, trajectory.steps, strict=True):
            if step.tool_calls or is_first or not step.is_copied_context:
                self._read_step(step, shows_screen=shows_screen)
            transcript.check_other_keys(given, ("tool_calls", "observation", "message", "extra", "metrics"))
        answer = transcript.answer
        for each in inner:
            for continuation in self._read(each, document):
                self.read_document(continuation)
        for result in (result for step in steps for result in _results(step)):
            for reference in result.subagent_trajectory_ref or ():
                self._read_subagent(reference, document)
        transcript.answer = answer
        name = trajectory.continued_trajectory_ref
        return self._named(name, document, "the rest of the trajectory") if name else []

    def _read_subagent(self, reference: _Reference, document: Document) -> None:
        name = reference.trajectory_id or (None if reference.trajectory_path else reference.session_id)
        if name in self._embedded:
            return
        if not reference.trajectory_path:
            self._transcript.add_gap(
                "part_missing", f"the subagent's trajectory '{str(name)[:200]}' is missing"
            )
            return
        for each in self._named(reference.trajectory_path, document, "a subagent's trajectory"):
            self.read_document(each)

    def _named(self, name: str, document: Document, what: str) -> list[Document]:
        if not (found := self._library.named(name, document)):
            self._transcript.add_gap("part_missing", f"{what} is in '{name[:200]}', which is not beside it")
        return found

    def _read_step(self, step: _Step, *, shows_screen: bool) -> None:
        transcript = self._transcript
        parts = step.message if isinstance(step.message, list) else [_Part("text", step.message)]
        text = "\n".join(part.text for part in parts if part.text)
        transcript.add_unknown_parts(part.type for part in parts if part.type not in _PARTS)
        calls = [_call(call, step) for call in step.tool_calls or ()]
        if step.is_copied_context and calls and self._calls.issuperset(map(identity, calls)):
            return
        self._calls.update(map(identity, calls))
        if step.source == "agent" or calls:
            transcript.add_assistant(text, calls)
        elif step.source == "user":
            transcript.add_user(text)
        else:
            transcript.add_system(text)
        if not calls:
            transcript.check_other_keys(step.extra or {}, ())
        for result in _results(step):
            self._read_result(result, step, calls, shows_screen=shows_screen)

    def _read_result(
        self, result: _Result, step: _Step, calls: list[ToolCall], *, shows_screen: bool
    ) -> None:
        """One without a call's id is of all the step's calls, or of something that is not a call."""
        transcript, text, extra = self._transcript, text_of(result.content), result.extra or {}
        waiting = (call.id for call in calls if transcript.is_waiting(call.id))
        if call_id := result.source_call_id or next(waiting, None):
            failed = bool(extra.get("tool_result_is_error") or extra.get("is_error"))
            transcript.add_result_once(call_id, text, failed=failed)
        elif (
            step.source == "agent" and text and not (calls or shows_screen or result.subagent_trajectory_ref)
        ):
            if not transcript.text_commands:
                reason = "a step has an observation, and no call that led to it. If its text holds one, give --commands"
                transcript.add_gap("result_without_call", reason)
            transcript.add_user(text)


def _call(call: _Call, step: _Step) -> ToolCall:
    call_id, arguments, extra = call.tool_call_id or "", arguments_from(call.arguments), call.extra or {}
    details = (step.extra or {}).get("tool_call_details")
    # Arguments must be an object, so Harbor and `export` wrap the text that a custom tool takes, and say so.
    match arguments, extra, details.get(call_id) if isinstance(details, dict) else None:
        case ({"input": str(text)}, {"takes_text": True}, _) | (
            {"input": str(text)},
            _,
            {"item_type": "custom_tool_call"},
        ):
            arguments = text if len(arguments) == 1 else arguments
    run_by: RunBy = "provider" if extra.get("run_by") == "provider" else "agent"
    return ToolCall(call_id, call.function_name, arguments, run_by, text_of(extra.get("namespace")))
