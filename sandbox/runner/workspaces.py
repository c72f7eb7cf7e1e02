"""The run's own copy of each workspace, with placeholders for real keys, and the digest that the plan has of it."""

import hashlib
import mmap
import os
import shutil
import stat
from pathlib import Path

from sandbox.config.load import ScenarioFile
from sandbox.config.paths import path_as_text
from sandbox.config.yaml import Location
from sandbox.errors import InputError
from sandbox.host.git_checkouts import UnusableCheckout, make_standalone
from sandbox.scanning.known_keys import KnownKey, KnownKeys
from sandbox.verifier import layout

MAX_REWRITTEN_BYTES = 64 * 2**20


class _Irreplaceable(Exception):
    """A workspace holds a real key in a form that no placeholder fits, such as in a binary file."""

    def __init__(self, place: str, key: KnownKey, remedy: str = "Remove it from that folder") -> None:
        super().__init__(
            f"{place} holds {key.description}, where no placeholder can take its place. {remedy}"
        )


class Workspaces:
    """Stages the workspaces of one run."""

    def __init__(self, known: KnownKeys) -> None:
        self._known = known
        self._searched: set[bytes] = set()
        """The digests of contents that hold no key. Many scenarios can share a folder."""

    def stage(self, file: ScenarioFile, copy: Path) -> str | None:
        """Copies `workspace.from` and the checks' files, so that every trial gets what the plan's digest covers.

        The copy has placeholders for real keys. The digest has their names, which stay the same and tell nothing.
        """
        digest = None
        if file.workspace:
            _copy(file, file.workspace, copy)
            digest = self._digest(file, copy, ["workspace", "from"])
        if file.check_files:
            _copy_check_files(file, hidden := check_files_beside(copy))
            digest = hashlib.sha256(f"{digest} {self._digest(file, hidden, ['checks'])}".encode()).hexdigest()
        return digest

    def _digest(self, file: ScenarioFile, copy: Path, location: Location) -> str:
        """Of a copy, once its keys are replaced."""
        digest, paths = hashlib.sha256(), sorted(copy.rglob("*"))
        try:
            self._check_names(paths, copy)
            for path in paths:
                name = path.relative_to(copy)
                digest.update(b"%b\0%o\0" % (bytes(name), path.lstat().st_mode))
                if path.is_symlink():
                    digest.update(bytes(path.readlink()) + b"\0")
                elif path.is_file():
                    digest.update(self._without_keys(path, name))
        except _Irreplaceable as problem:
            error = file.source.error(location, self._known.kept_out_of(str(problem)))
            raise InputError(self._known.kept_out_of(str(error))) from None
        return digest.hexdigest()

    def _check_names(self, paths: list[Path], copy: Path) -> None:
        """Refuses a key in a file's name or in a link's target."""
        if not self._known:
            return
        texts = {}
        for path in paths:
            name = path.relative_to(copy)
            texts[name] = os.fsencode(f"{name} {path.readlink()}" if path.is_symlink() else name)
        if self._known.first_in(b"\n".join(texts.values())):
            for name, text in texts.items():
                if key := self._known.first_in(text):
                    raise _Irreplaceable(f"the name or link {path_as_text(name)}", key)

    def _without_keys(self, path: Path, name: Path) -> bytes:
        """Replaces the keys in a file, and returns what stands for the file in the digest."""
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
            if not self._known or digest in self._searched or not file.tell():
                return digest
            with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
                if len(mapped) > MAX_REWRITTEN_BYTES:
                    key, content, replaced = self._known.first_in(mapped), b"", b""
                else:
                    replaced = self._known.replaced(content := mapped[:])
                    key = self._known.first_in(replaced)
        if key and ".git" in name.parts:
            remedy = "It has been committed: give a copy of the folder without .git, or use a new key"
            raise _Irreplaceable(path_as_text(name), key, remedy)
        if key:
            raise _Irreplaceable(path_as_text(name), key)
        if replaced == content:
            self._searched.add(digest)
            return digest
        _rewrite(path, replaced)
        return hashlib.sha256(self._known.replaced(content, lambda key: f"\0{key.name}\0")).digest()


def stage_workspace(file: ScenarioFile, copy: Path) -> str | None:
    """Makes an exact copy, from which each later run makes its own."""
    return Workspaces(KnownKeys()).stage(file, copy)


def _copy(file: ScenarioFile, folder: Path, copy: Path) -> None:
    """Copies the folder, without any runs that are in it, and with the history of its git checkouts."""

    def runs(folder: str, names: list[str]) -> list[str]:
        return [
            name
            for name in names
            if all(Path(folder, name, part).exists() for part in (layout.PLAN, "cases"))
        ]

    try:
        shutil.copytree(folder, copy, symlinks=True, ignore=runs)
        make_standalone(folder, copy)
    except UnusableCheckout as problem:
        raise file.source.error(["workspace", "from"], str(problem)) from None
    except OSError as error:
        reason = error.args[0][0][2] if isinstance(error, shutil.Error) else error
        raise file.source.error(["workspace", "from"], f"it can't be copied: {reason}") from None


def check_files_beside(workspace: Path) -> Path:
    """Where the files of a scenario's checks are staged, each under its slot's name."""
    return workspace.with_name(f"{workspace.name}-checks")


def _copy_check_files(file: ScenarioFile, copy: Path) -> None:
    copy.mkdir()
    for name, path in file.check_files.items():
        try:
            if path.is_dir():
                shutil.copytree(path, copy / name, symlinks=True)
            else:
                shutil.copy2(path, copy / name)
        except OSError as error:
            reason = error.args[0][0][2] if isinstance(error, shutil.Error) else error
            raise file.source.error(["checks"], f"{path} can't be copied: {reason}") from None


def _rewrite(path: Path, content: bytes) -> None:
    """Replaces a file's content, and keeps its mode and its times."""
    before = path.stat()
    path.chmod(stat.S_IWUSR)
    path.write_bytes(content)
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
