"""Checking and fixing a run's inputs, before any container exists."""

import hashlib
import os
import secrets
import shutil
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from sandbox.boundary.network.orders import Key, Upstream
from sandbox.errors import InputError
from sandbox.evidence import layout
from sandbox.spec.fields import Dimension
from sandbox.spec.loading import ScenarioFile

_SHORTEST_KEY = 8


@dataclass(frozen=True)
class Order:
    """What the user asked for."""

    image: str
    scenarios: Sequence[ScenarioFile]
    out: Path | None = None
    trials: int | None = None
    thresholds: Mapping[Dimension, float] = field(default_factory=dict)
    upstream: Upstream = field(default_factory=Upstream)


def upstream(proxy: str | None, ca: Path | None) -> Upstream:
    try:
        parts = urlsplit(proxy or "http://unused")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("--upstream-proxy is not an HTTP proxy's URL. Write it like http://proxy.test:3128")
    try:
        pem = ca.read_text("ascii", "ignore") if ca else None
        if pem is not None:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem or "-")
    except ssl.SSLError:
        raise InputError(f"--upstream-ca {ca} holds no certificate. Give a file in PEM format") from None
    except OSError as error:
        raise InputError(f"--upstream-ca {ca}: {error.strerror}") from None
    return Upstream(proxy, pem)


def credentials(file: ScenarioFile) -> tuple[dict[str, str], dict[str, Key]]:
    """The placeholders that the agent gets, and the real keys behind those that need one."""
    placeholders: dict[str, str] = {}
    keys = {}
    for index, model in enumerate(file.case.scenario.model):
        if model.credential is None:
            continue
        name = model.credential.env
        placeholders.setdefault(name, f"mythos-placeholder-{secrets.token_hex(12)}")
        if model.script:
            continue
        real = os.environ.get(name, "").strip()
        if len(real) < _SHORTEST_KEY or not (real.isascii() and real.isprintable()):
            problem = f"holds no key ({_SHORTEST_KEY} or more plain characters)" if real else "is not set"
            remedy = f"Export it, and under sudo add --preserve-env={name}"
            raise file.source.error(["model", index, "credential"], f"{name} {problem}. {remedy}")
        keys[name] = Key(placeholders[name], real)
    return placeholders, keys


def stage_workspace(file: ScenarioFile, copy: Path) -> str | None:
    """Copies `workspace.from`, so that every trial gets what the plan's digest covers. Runs in it are left out."""
    if file.workspace is None:
        return None

    def runs(folder: str, names: list[str]) -> list[str]:
        return [
            name
            for name in names
            if all(Path(folder, name, part).exists() for part in (layout.PLAN, "cases"))
        ]

    try:
        shutil.copytree(file.workspace, copy, symlinks=True, ignore=runs)
    except OSError as error:
        reason = error.args[0][0][2] if isinstance(error, shutil.Error) else error
        raise file.source.error(["workspace", "from"], f"it can't be copied: {reason}") from None
    digest = hashlib.sha256()
    for path in sorted(copy.rglob("*")):
        digest.update(b"%b\0%o\0" % (bytes(path.relative_to(copy)), path.lstat().st_mode))
        if path.is_symlink():
            digest.update(bytes(path.readlink()) + b"\0")
        elif path.is_file():
            with path.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()
