"""A tool's templates, filled with one call's arguments: values, and places in the state.

A state is never changed in place. So a call that fails halfway leaves nothing behind.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby

from sandbox.spec import state_paths, templates
from sandbox.spec.state_paths import Key
from sandbox.wire.json_values import Json, as_text
from sandbox.world.rejection import Rejection

NOTHING = object()


class Filling:
    def __init__(self, arguments: Mapping[str, Json]) -> None:
        self._arguments = arguments
        self._texts = {name: as_text(value) for name, value in arguments.items()}

    def text(self, template: str) -> str:
        return templates.fill(template, self._texts)

    def value(self, template: Json) -> Json:
        if isinstance(template, dict):
            return {self.text(key): self.value(item) for key, item in template.items()}
        if isinstance(template, list):
            return [self.value(item) for item in template]
        if not isinstance(template, str):
            return template
        name = template.removeprefix("{{").removesuffix("}}")
        is_whole = len(name) == len(template) - 4 and name.strip() in self._arguments
        return self._arguments[name.strip()] if is_whole else self.text(template)

    def keys(self, state: Json, path: str, *, may_be_new: bool = False) -> list[Key]:
        """The path is split before it is filled, so an argument is one key, whatever it holds."""
        try:
            return self._existing(state, path)
        except LookupError:
            parent, _, last = path.rpartition(".")
            if may_be_new:
                keys = self.keys(state, parent)
                if isinstance(state_paths.at(state, keys), dict):
                    return [*keys, self.text(last)]
            raise Rejection(404, f"not found: {self.text(path)[:200]}") from None

    def find(self, state: Json, path: str) -> Json:
        return state_paths.at(state, self.keys(state, path))

    def _existing(self, state: Json, path: str) -> list[Key]:
        keys: list[Key] = []
        for varies, names in groupby(path.split("."), lambda name: bool(templates.names_in(name))):
            if not varies:
                keys += state_paths.keys_to(state_paths.at(state, keys), ".".join(names))
                continue
            for name in names:
                if (key := state_paths.key_in(state_paths.at(state, keys), self.text(name))) is None:
                    raise LookupError
                keys.append(key)
        return keys


def held_at(state: Json, keys: Sequence[Key], default: Json) -> Json:
    try:
        return state_paths.at(state, keys)
    except KeyError:
        return default


def with_value(holder: Json, keys: Sequence[Key], value: Json) -> Json:
    """NOTHING removes what is there."""
    copy, key = holder.copy(), keys[0]
    if len(keys) > 1:
        copy[key] = with_value(holder[key], keys[1:], value)
    elif value is NOTHING:
        del copy[key]
    else:
        copy[key] = value
    return copy
