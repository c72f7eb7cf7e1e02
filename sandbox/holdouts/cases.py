"""A holdout's cases. Each is encrypted with its bases, rows, policies and workspace, so it needs nothing else."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import yaml

from sandbox.config.assessments import Suite
from sandbox.config.check_files import slot
from sandbox.config.fields import Many, Record
from sandbox.config.lanes import VERSION, Lane
from sandbox.config.load import ScenarioFile, Source, policies_of, shipped_policies
from sandbox.config.scenario_files import Additions
from sandbox.errors import InputError
from sandbox.evidence.output_folders import check_outside_runs, new_folder
from sandbox.holdouts import age
from sandbox.host.git_checkouts import UnusableCheckout, make_standalone
from sandbox.host.requirements import shared_memory

_LABEL = "_holdout.yaml"


class _Label(Record):
    version: Literal["1"]
    recipients: Many[str]
    """The evidence of a run of these cases is encrypted to the same recipients."""


class _Dumper(yaml.SafeDumper):
    """Quotes all text, so that none is read back as a number."""


_Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


def encrypt_cases(
    lane: Lane, folder: Path, recipients: Sequence[str], version: str | None
) -> tuple[Path, int]:
    """Stores the folder's cases as a new version of the lane's holdout. Returns its file and the number of cases."""
    public = [str(age.recipient(text)) for text in recipients]
    if folder.resolve().is_relative_to(lane.folder.resolve()):
        raise InputError(f"{folder} is inside the lane, where anyone can read it. Move it out")
    latest = max((int(name[1:]) for name in lane.versions("holdout")), default=0)
    name = f"v{version.lower().removeprefix('v') if version else latest + 1}"
    if not VERSION.fullmatch(name):
        raise InputError(f"--version {version}: write it like v2")
    if os.path.lexists(target := lane.place("holdout", name)):
        raise InputError(f"{target} already exists, and results may rest on it. Name a new version")
    check_outside_runs(target)
    files = lane.suite("holdout", name, Additions(), folder).scenarios
    with tempfile.TemporaryDirectory(dir=shared_memory()) as scratch:
        flat, encrypted = Path(scratch, "cases"), Path(scratch, target.name)
        for number, file in enumerate(files, 1):
            _write_case(file, flat, f"{number:04}")
        _write(flat / _LABEL, {"version": 1, "recipients": public})
        with encrypted.open("wb") as draft:
            age.encrypt(flat, public, draft)
        target.parent.mkdir(exist_ok=True)
        with target.open("xb") as new:
            new.write(encrypted.read_bytes())
    return target, len(files)


def restore(encrypted: Path, key: age.AgeKey, out: Path) -> None:
    with new_folder(out):
        age.decrypt(encrypted, key, out)


def open_suite(lane: Lane, version: str, key: age.AgeKey, additions: Additions, folder: Path) -> Suite:
    """Decrypts a holdout into `folder`, which is new and in memory, and loads its cases in a random order."""
    encrypted = lane.place("holdout", version)
    age.decrypt(encrypted, key, folder)
    if not (folder / _LABEL).exists():
        raise InputError(
            f"{encrypted} was not made by `mythos-sandbox holdout seal`. Encrypt the cases with it"
        )
    try:
        label = Source.read(folder / _LABEL).validate(_Label)
        suite = lane.suite("holdout", version, replace(additions, from_holdout=True), folder)
    except InputError as error:
        raise InputError(str(error).replace(str(folder), str(encrypted))) from None
    return shuffled(replace(suite, recipients=label.recipients))


def shuffled(suite: Suite) -> Suite:
    """The seal shows each trial's outcome, so no case may have a known place."""
    return replace(suite, scenarios=secrets.SystemRandom().sample(suite.scenarios, len(suite.scenarios)))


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
        _copy(file.workspace, copy := folder / written["workspace"]["from"])
        try:
            make_standalone(file.workspace, copy)
        except UnusableCheckout as problem:
            raise file.source.error(["workspace", "from"], str(problem)) from None
    for index, check in enumerate(written.get("checks", ())):
        for entry, hidden in enumerate(check.get("command", {}).get("files", {}).values()):
            if path := file.check_files.get(slot(index, entry)):
                hidden["from"] = f"./_checks/{name}-{slot(index, entry)}"
                _copy(path, folder / hidden["from"])
    _write(folder / f"{name}.yaml", written)


def _copy(path: Path, copy: Path) -> None:
    for link in filter(Path.is_symlink, path.rglob("*")):
        if link.readlink().is_absolute() or not link.resolve().is_relative_to(path.resolve()):
            raise InputError(
                f"{link} leads out of its workspace, so it can't be encrypted with it. Make it relative"
            )
    copy.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        shutil.copytree(path, copy, symlinks=True)
    else:
        shutil.copy2(path, copy)


def _write(path: Path, data: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, encoding="utf-8"))
