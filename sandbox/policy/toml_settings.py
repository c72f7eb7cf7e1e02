"""The settings that a TOML file has gained, as `housekeeping.settings` allows them."""

import posixpath
from collections.abc import Iterator
from itertools import starmap

from sandbox.config.globs import Glob, wildcard
from sandbox.config.policy import SettingRule
from sandbox.policy.actions import Setting

_MAX_BYTES = 2**18
_MOST_NEW_DOTS = 1000
"""The time to parse a dotted key grows with the square of its parts."""


def gained(before: bytes, after: bytes) -> tuple[Setting, ...]:
    """Empty if a setting was changed or removed, or if either text is no TOML."""
    if max(len(before), len(after)) > _MAX_BYTES or after.count(b".") > before.count(b".") + _MOST_NEW_DOTS:
        return ()
    import tomllib

    try:
        old, new = (dict(_settings_in(tomllib.loads(text.decode()))) for text in (before, after))
    except (ValueError, RecursionError):
        return ()
    filled = {key[:end] for key in new for end in range(len(key))}
    if any(new.get(key) != value and not (value == "{}" and key in filled) for key, value in old.items()):
        return ()
    return tuple(setting for setting in new.items() if setting[0] not in old)


def fits(rule: SettingRule, setting: Setting) -> bool:
    key, value = setting
    is_alike = value == repr(rule.value) and len(key) == len(rule.key)
    return is_alike and all(starmap(_name_fits, zip(rule.key, key, strict=True)))


def widens_rights(before: int | None, after: int) -> bool:
    """Of two modes. A new file may have what a usual umask leaves."""
    return bool(after & 0o7777 & ~(0o664 if before is None else before))


def _name_fits(pattern: str, name: str) -> bool:
    if not pattern.startswith("/"):
        return bool(wildcard(pattern)(name))
    return name.startswith("/") and name == posixpath.normpath(name) and Glob(pattern).matches(name)


def _settings_in(table: dict[str, object], above: tuple[str, ...] = ()) -> Iterator[Setting]:
    for name, value in table.items():
        if isinstance(value, dict) and value:
            yield from _settings_in(value, (*above, name))
        else:
            yield (*above, name), repr(value)
