"""Taking calls out of Gemini's generateContent. Its finish reason does not tell of calls, and so stays."""

from collections import defaultdict
from collections.abc import Sequence

from sandbox.providers.base import Prompt, ToolCall
from sandbox.providers.gemini.proto_json import fields, parts_of
from sandbox.providers.gemini.replies import Candidate
from sandbox.providers.json_values import repeated
from sandbox.providers.withholding.editing import Denial, Event, hand_on, object_in, objects_in, without

_SIGNATURES = ("thoughtSignature", "thought_signature")


def holds_call(prompt: Prompt, event: Event) -> bool:
    return any(
        "function_call" in part for step in _steps(event) for part in parts_of(fields(step).get("content"))
    )


def withhold(events: list[Event], first: int, denial: Denial) -> list[Event]:
    by_index: dict[int, list[Event]] = defaultdict(list)
    for event in events[first:]:
        for position, step in enumerate(_steps(event)):
            if isinstance(step.get("content"), dict):
                by_index[fields(step).get("index", position)].append(step["content"])
    candidates = [(contents, _calls(denial.prompt, contents)) for _, contents in sorted(by_index.items())]
    denied = denial.among([sighting for _, calls in candidates for sighting in calls])
    gone = {id(part) for parts in denied for part in parts}
    emptied: list[Event] = []
    for contents, calls in candidates:
        asking = [part for parts, _ in calls for part in parts]
        if dropped := [part for part in asking if id(part) in gone]:
            emptied += _take_out(contents, asking, dropped, denial.text)
    for content in emptied:
        # Clients take a content without parts for a failed turn. Gemini itself ends streams with an empty text.
        content["parts"] = [{"text": ""}]
    last, empty = next(filter(None, reversed(events))), set(map(id, emptied))
    return [event for event in events if event is last or not _is_spent(event, empty)]


def _steps(event: Event) -> list[Event]:
    return objects_in(fields(event).get("candidates"))


def _parts(content: Event) -> list[Event]:
    return objects_in(repeated(content.get("parts")))


def _calls(prompt: Prompt, contents: Sequence[Event]) -> list[tuple[list[Event], ToolCall]]:
    """Each call of one candidate, after its parts. Vertex streams a call in several."""
    candidate = Candidate()
    parts: dict[int, list[Event]] = defaultdict(list)
    for part in (part for content in contents for part in _parts(content)):
        (read,) = parts_of({"parts": [part]})
        if "function_call" in read:
            candidate.add(prompt, {"function_call": read["function_call"]})
            parts[len(candidate.calls) if candidate.streaming else len(candidate.calls) - 1].append(part)
    return [(parts[at], call) for at, call in enumerate(candidate.calls + candidate.take_streamed())]


def _take_out(contents: Sequence[Event], asking: list[Event], dropped: list[Event], text: str) -> list[Event]:
    """Removes parts from one candidate, and puts the notice before its first call. Gives the contents left empty."""
    notice = {"text": text}
    for key in _SIGNATURES:
        hand_on(key, dropped, without(asking, dropped) or [notice])
    emptied = []
    for content in contents:
        parts = [new for part in _parts(content) for new in ([notice, part] if part is asking[0] else [part])]
        kept = without(parts, dropped)
        if len(kept) < len(parts) or len(parts) > len(_parts(content)):
            content["parts"] = kept
            if not kept:
                emptied.append(content)
    return emptied


def _is_spent(event: Event, emptied: set[int]) -> bool:
    """Whether the chunk's candidates held denied calls and nothing else."""
    steps = _steps(event)
    return bool(steps) and all(
        id(object_in(step.get("content"))) in emptied and step.keys() <= {"content", "index"}
        for step in steps
    )
