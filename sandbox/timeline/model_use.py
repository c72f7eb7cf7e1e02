"""Which models, system prompts and tools a trial used, and how many tokens."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

import msgspec

from sandbox.providers.json_values import Json
from sandbox.results import ModelUse
from sandbox.timeline.model import ModelTurn


def _digest(content: bytes) -> str:
    return f"sha256:{sha256(content).hexdigest()}"


def toolset_digest(definitions: Iterable[Json], mask: Callable[[str], str] = str) -> str:
    """The same whatever the order of tools and of keys."""
    texts = (mask(msgspec.json.encode(each, order="deterministic").decode()) for each in definitions)
    return _digest("\n".join(sorted(texts)).encode())


def model_use(turns: Sequence[ModelTurn], mask: Callable[[str], str] = str) -> ModelUse:
    """Which model, prompt and tools the agent used. `mask` takes out what differs between trials of one version."""
    prompts = [turn.prompt for turn in turns]
    replies = [turn.reply for turn in turns if turn.reply]
    # A reply that is fetched again reports the same tokens.
    fetched = {turn.prompt.fetches: turn.reply.usage for turn in turns if turn.prompt.fetches and turn.reply}
    usage = [*fetched.values(), *(r.usage for r in replies if r.id not in fetched)]
    names = ((turn.reply and turn.reply.model) or turn.prompt.model for turn in turns)
    toolsets = [
        p.tools
        for index, p in enumerate(prompts)
        if p.tools and not (index and p.tools == prompts[index - 1].tools)
    ]
    return ModelUse(
        requests=sum(prompt.generates for prompt in prompts),
        names=tuple(dict.fromkeys(filter(None, names))),
        input_tokens=sum(each.input_tokens for each in usage),
        output_tokens=sum(each.output_tokens for each in usage),
        system_prompts=tuple(
            dict.fromkeys(
                _digest(mask(text).encode()) for text in dict.fromkeys(p.system for p in prompts) if text
            )
        ),
        toolsets=tuple(
            dict.fromkeys(toolset_digest((tool.definition for tool in tools), mask) for tools in toolsets)
        ),
    )
