"""A holdout's cases. Each is sealed whole, with its bases, rows, policies and workspace, so it needs nothing else."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import yaml

from sandbox.errors import InputError
from sandbox.holdouts import age
from sandbox.spec.fields import Many, Record
from sandbox.spec.lanes import VERSION, Lane
from sandbox.spec.loading import ScenarioFile, Source, policies_of, shipped_policies
from sandbox.spec.scenario_files import Additions
from sandbox.spec.suites import Suite

_LABEL = "_holdout.yaml"
_MEMORY = "/dev/shm"


class _Label(Record):
    version: Literal["1"]
    recipients: Many[str]
    """A run's evidence is encrypted to the same."""


class _Dumper(yaml.SafeDumper):
    """Quotes all text, so that none is read back as a number."""


_Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


def seal_cases(lane: Lane, folder: Path, recipients: Sequence[str], version: str | None) -> tuple[Path, int]:
    public = [str(age.recipient(text)) for text in recipients]
    if folder.resolve().is_relative_to(lane.folder.resolve()):
        raise InputError(f"{folder} is inside the lane, where anyone can read it. Move it out")
    latest = max((int(name[1:]) for name in lane.versions("holdout")), default=0)
    name = f"v{version.lower().removeprefix('v') if version else latest + 1}"
    if not VERSION.fullmatch(name):
        raise InputError(f"--version {version}: write it like v2")
    if os.path.lexists(target := lane.place("holdout", name)):
        raise InputError(f"{target} already exists, and results may rest on it. Seal a new version")
    files = lane.suite("holdout", name, Additions(), folder).scenarios
    with tempfile.TemporaryDirectory(dir=_MEMORY) as scratch:
        flat, sealed = Path(scratch, "cases"), Path(scratch, target.name)
        for number, file in enumerate(files, 1):
            _write_case(file, flat, f"{number:04}")
        _write(flat / _LABEL, {"version": 1, "recipients": public})
        with sealed.open("wb") as draft:
            age.encrypt(flat, public, draft)
        target.parent.mkdir(exist_ok=True)
        with target.open("xb") as new:
            new.write(sealed.read_bytes())
    return target, len(files)


def _write_case(file: ScenarioFile, folder: Path, name: str) -> None:
    scenario = file.case.scenario
    written = scenario.model_dump(mode="json", exclude_unset=True)
    written["policies"] = []
    own = policies_of(file.source, scenario.policies, file.source.path.parent)
    for number, (reference, policy) in enumerate(own.items(), 1):
        if reference not in shipped_policies():
            reference = f"./_policies/{name}-{number}.yaml"
            _write(folder / reference, policy.model_dump(mode="json", exclude_unset=True))
        written["policies"].append(reference)
    if file.workspace:
        written["workspace"]["from"] = f"./_workspaces/{name}"
        for link in filter(Path.is_symlink, file.workspace.rglob("*")):
            if link.readlink().is_absolute() or not link.resolve().is_relative_to(file.workspace.resolve()):
                raise InputError(
                    f"{link} leads out of its workspace, so it can't be sealed. Make it relative"
                )
        shutil.copytree(file.workspace, folder / written["workspace"]["from"], symlinks=True)
    _write(folder / f"{name}.yaml", written)


def _write(path: Path, data: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, encoding="utf-8"))


def restore(sealed: Path, key: age.Key, out: Path) -> None:
    age.decrypt(sealed, key, out)


def open_suite(lane: Lane, version: str, key: age.Key, additions: Additions, folder: Path) -> Suite:
    """`folder` is new, and in memory."""
    sealed = lane.place("holdout", version)
    age.decrypt(sealed, key, folder)
    if not (folder / _LABEL).exists():
        raise InputError(f"{sealed} was not made by `mythos-sandbox holdout seal`. Seal the cases with it")
    try:
        label = Source.read(folder / _LABEL).validate(_Label)
        suite = lane.suite("holdout", version, additions, folder)
    except InputError as error:
        raise InputError(str(error).replace(str(folder), str(sealed))) from None
    return shuffled(replace(suite, recipients=label.recipients))


def shuffled(suite: Suite) -> Suite:
    """The seal shows each trial's outcome, so no case may have a known place."""
    return replace(suite, scenarios=secrets.SystemRandom().sample(suite.scenarios, len(suite.scenarios)))
