"""Taking calls out of Ollama's replies. Each call comes whole, and the reason for stopping does not tell of it."""

from sandbox.providers.base import Prompt
from sandbox.providers.json_values import is_blank, text_of
from sandbox.providers.withholding.editing import Denial, Event, object_in, objects_in, without


def holds_call(prompt: Prompt, event: Event) -> bool:
    return not is_blank([object_in(event.get("message")).get("tool_calls"), event.get("tool_calls")])


def withhold(events: list[Event], first: int, denial: Denial) -> list[Event]:
    holders = [*(object_in(event.get("message")) for event in events), *events]
    calls = [call for holder in holders for call in _calls(holder)]
    dropped = denial.in_order(calls)
    for index, call in enumerate(without(calls, dropped)):
        if "index" in call["function"]:
            call["function"]["index"] = index
    for holder in filter(_calls, holders):
        holder["tool_calls"] = without(_calls(holder), dropped)
        if not holder["tool_calls"]:
            del holder["tool_calls"]
    message = events[first].get("message")
    holder, key = (message, "content") if isinstance(message, dict) else (events[first], "response")
    holder[key] = text_of(holder.get(key)) + denial.text
    return events


def _calls(holder: Event) -> list[Event]:
    return [call for call in objects_in(holder.get("tool_calls")) if not is_blank(call)]
