"""This machine's real keys for a run, their placeholders, and the refusal of inputs that hold one."""

import json
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from sandbox.config.assessments import Suite
from sandbox.config.credentials import AWS_KEY_ID, AWS_PLACEHOLDER_PREFIX, GOOGLE_KEY_FILE
from sandbox.config.load import ScenarioFile
from sandbox.config.policy import NetworkRule
from sandbox.config.services import Model
from sandbox.config.urls import host_pattern
from sandbox.config.yaml import Location
from sandbox.container.gate import GATE_FOLDER
from sandbox.errors import InputError
from sandbox.proxy.process import Key, Upstream, new_placeholder
from sandbox.scanning.key_text import is_dummy
from sandbox.scanning.known_keys import KnownKey, KnownKeys

_SHORTEST_KEY = 8
_MAX_KEY_FILE_BYTES = 2**16
_GOOGLE_PLACEHOLDER = f"{GATE_FOLDER}/google-key.json"
_PROXY_PASSWORD = "--upstream-proxy's password"
_PROXY_PLACEHOLDER = "mythos-placeholder"
_STORED = "which the run would store. Remove it"


def keys_of_run(files: Sequence[ScenarioFile], upstream: Upstream) -> tuple[list[dict[str, Key]], KnownKeys]:
    """Each scenario's credentials, and every real key that the run must keep from the agent.

    The second also has a key that is exported though only a scripted model would get it.
    """
    by_case = _with_shared_placeholders([credentials(file) for file in files])
    pairs = [pair for keys in by_case for pair in keys.items()]
    # Where a real host gets a variable's key, that Key comes last and stays.
    by_name = dict(sorted(pairs, key=lambda pair: (pair[0], bool(pair[1].secrets))))
    by_value: dict[str, KnownKey] = {}
    for name, key in by_name.items():
        for secret in _known_in_key_file(name, key) if key.file else _known_in_variables(name, key):
            by_value.setdefault(secret.value, secret)
    for file in files:
        user_key(file)  # One that is missing shows before the run.
        credential = file.case.scenario.user.model.credential if file.case.scenario.user else None
        if credential and not is_dummy(value := _exported(credential.env)):
            by_value.setdefault(value, KnownKey(credential.env, value, new_placeholder()))
    return by_case, KnownKeys([*by_value.values(), *_proxy_password(upstream)])


def refuse_keys_in_texts(suite: Suite, known: KnownKeys) -> None:
    """Raises InputError if a scenario or the assessment holds a real key.

    A run stores these as they were written, so no placeholder can take a key's place there.
    """
    if not known:
        return
    for file in suite.scenarios:
        if key := known.first_in(file.case.model_dump_json(exclude_unset=True).encode()):
            raise InputError(known.kept_out_of(str(_refusal(file, key, known))))
    if suite.source and suite.envelope:
        for location, key in _places(suite.envelope.model_dump(mode="json", exclude_unset=True), known):
            error = suite.source.error(location, f"this holds {key.description}, {_STORED}")
            raise InputError(known.kept_out_of(str(error)))


def credentials(file: ScenarioFile) -> dict[str, Key]:
    """A placeholder for each variable that the agent gets, with the real key where a real server needs one."""
    case, scenario = file.case, file.case.scenario
    stand_ins = {
        host_pattern(host).name for host, service in scenario.services.items() if not service.forward
    }
    stand_ins |= {host_pattern(model.host).name for model in scenario.model if model.script}
    holders: list[tuple[Model | NetworkRule, Location]]
    holders = [(model, ["model", index, "credential"]) for index, model in enumerate(scenario.model)]
    holders += [(rule, ["allow"]) for source in case.sources for rule in source.allowed_hosts()]
    keys: dict[str, Key] = {}
    for holder, location in holders:
        if (credential := holder.credential) is None:
            continue
        is_sent = host_pattern(holder.host).name not in stand_ins
        if credential.env == GOOGLE_KEY_FILE:
            if is_sent or GOOGLE_KEY_FILE not in keys:
                keys[GOOGLE_KEY_FILE] = _google_key(file, location, is_sent=is_sent)
            continue
        for name in credential.variables:
            aws_id = AWS_PLACEHOLDER_PREFIX + secrets.token_hex(5).upper()
            keys.setdefault(name, Key(aws_id if name == AWS_KEY_ID else new_placeholder()))
        if is_sent:
            real, *secret = (_real_key(name, file, location) for name in credential.variables)
            key = Key(keys[credential.variables[0]].placeholder, real)
            if secret:
                token = os.environ.get("AWS_SESSION_TOKEN", "").strip()
                key = replace(key, aws_secret=secret[0], aws_token=token or None)
            keys[credential.variables[0]] = key
    return keys


def user_key(file: ScenarioFile) -> str | None:
    """The real key of the model that plays the user. The agent gets no variable for it."""
    user = file.case.scenario.user
    if user is None or user.model.script or user.model.credential is None:
        return None
    return _real_key(user.model.credential.env, file, ["user", "model", "credential"])


def _real_key(name: str, file: ScenarioFile, location: Location) -> str:
    real = os.environ.get(name, "").strip()
    if len(real) < _SHORTEST_KEY or not (real.isascii() and real.isprintable()):
        problem = f"holds no key ({_SHORTEST_KEY} or more plain characters)" if real else "is not set"
        raise file.source.error(
            location, f"{name} {problem}. Export it, and under sudo add --preserve-env={name}"
        )
    return real


def _google_key(file: ScenarioFile, location: Location, *, is_sent: bool) -> Key:
    from sandbox.proxy.credentials import signing  # Few scenarios need the time that RSA takes to load.

    if not is_sent:
        return signing.made_up_key(_GOOGLE_PLACEHOLDER)
    remedy = "Export the path of a service account's key file, or of gcloud's application default credentials"
    if not (path := os.environ.get(GOOGLE_KEY_FILE, "").strip()):
        under_sudo = f"under sudo add --preserve-env={GOOGLE_KEY_FILE}"
        raise file.source.error(location, f"{GOOGLE_KEY_FILE} is not set. {remedy}, and {under_sudo}")
    try:
        with Path(path).open("rb") as opened:
            content = json.loads(opened.read(_MAX_KEY_FILE_BYTES))
        return signing.key_from_file(_GOOGLE_PLACEHOLDER, content if isinstance(content, dict) else {})
    except OSError as error:  # The path is not shown, since the variable may hold the key itself.
        problem = f"names no file that can be read: {error.strerror}"
    except (json.JSONDecodeError, UnicodeDecodeError):
        problem = "names a file that is not JSON"
    except ValueError as error:
        problem = f"names a key file that the boundary can't stand in for: {error}"
    raise file.source.error(location, f"{GOOGLE_KEY_FILE} {problem}. {remedy}")


def _with_shared_placeholders(by_case: list[dict[str, Key]]) -> list[dict[str, Key]]:
    """Gives a key one placeholder in the whole run and under all its names, since the image gets only one."""
    placeholders: dict[str, str] = {}
    key_files: dict[str, Key] = {}

    def shared(name: str, key: Key) -> Key:
        if key.file:
            return key_files.setdefault(name, key) if key.secrets else key
        identity = name if is_dummy(value := _exported(name)) else value
        return replace(key, placeholder=placeholders.setdefault(identity, key.placeholder))

    return [{name: shared(name, key) for name, key in keys.items()} for keys in by_case]


def _known_in_variables(name: str, key: Key) -> Iterator[KnownKey]:
    """The real value of a variable. An AWS session token, which the agent never gets, shares its key's placeholder."""
    for variable in (name, "AWS_SESSION_TOKEN") if name == AWS_KEY_ID else (name,):
        if not is_dummy(value := _exported(variable)):
            yield KnownKey(variable, value, key.placeholder)


def _exported(name: str) -> str:
    return os.environ.get(name, "").strip()


def _known_in_key_file(name: str, agents_key: Key) -> Iterator[KnownKey]:
    """Google's key file, and each secret in it.

    A copy of the whole file is replaced by the agent's made-up one. Lines of a private key have no placeholder.
    """
    from sandbox.proxy.credentials import signing  # Few scenarios need the time that RSA takes to load.

    try:
        with open(_exported(name), "rb") as file:
            text = file.read(_MAX_KEY_FILE_BYTES).decode().strip()
        content = msgspec.json.decode(text, type=dict[str, Any])
        secrets = signing.key_from_file(agents_key.placeholder, content).secrets
    except (OSError, ValueError, msgspec.DecodeError):
        return  # `credentials` has refused this already, if a real host needs the file.
    yield KnownKey(name, text, agents_key.file or "", whole_only=True)
    login = content.get("source_credentials") or content
    # gcloud's client secret is the same for everyone, and is in gcloud's own files.
    public = login.get("client_secret") if login.get("type") == "authorized_user" else None
    placeholders = {real: placeholder for placeholder, real in agents_key.in_file}
    for secret in secrets:
        if secret != public and not is_dummy(secret):
            yield KnownKey(name, secret, placeholders.get(secret, ""))


def _proxy_password(upstream: Upstream) -> Iterator[KnownKey]:
    """The upstream proxy's password. One like `test`, which any text could hold, is known only inside the URL."""
    url = urlsplit(upstream.proxy or "")
    if url.password:
        host = url.netloc.rpartition("@")[2]
        in_url, stand_in = f":{url.password}@{host}", f":{_PROXY_PLACEHOLDER}@{host}"
        yield KnownKey(_PROXY_PASSWORD, in_url, stand_in, whole_only=True)
        if not is_dummy(unquote(url.password)):
            for password in {url.password, unquote(url.password)}:
                yield KnownKey(_PROXY_PASSWORD, password, _PROXY_PLACEHOLDER)


def _refusal(file: ScenarioFile, found: KnownKey, known: KnownKeys) -> InputError:
    written = file.case.model_dump(mode="json", exclude_unset=True, by_alias=True)
    for location, key in _places(written["scenario"], known):
        remedy = "The agent gets a placeholder in the variable that a `credential` names"
        return file.source.error(location, f"this holds {key.description}, {_STORED}. {remedy}")
    for (name, *location), key in _places(written["policies"], known):
        place = ".".join(map(str, location)) or "its name"
        return file.source.error(["policies"], f"{name} holds {key.description} in {place}, {_STORED}")
    return file.source.error([], f"this scenario or its path holds {found.description}, {_STORED}")


def _places(value: object, known: KnownKeys, location: Location = ()) -> Iterator[tuple[Location, KnownKey]]:
    """Where a value holds keys, the innermost place first. A key split over a list's items is found in the list."""
    if not (key := known.first_in(msgspec.json.encode(value))):
        return
    parts: Iterable[tuple[str | int, object]] = ()
    if isinstance(value, Mapping):
        parts = value.items()
    elif isinstance(value, list):
        parts = enumerate(value)
    for name, part in parts:
        if in_name := known.first_in(str(name).encode()):
            yield [*location, name], in_name
        yield from _places(part, known, [*location, name])
    if location:
        yield location, key
