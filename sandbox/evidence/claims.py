"""Taking a folder for a run, and giving it back."""

import os
import shutil
from pathlib import Path

from sandbox.errors import InputError


class Claim:
    def __init__(self, path: Path) -> None:
        """The folder must be new or empty."""
        self.path = path
        self._made = [folder for folder in (path, *path.parents) if not folder.exists()]
        taken = InputError(f"{path} already exists, and a run is never overwritten. Choose another --out")
        try:
            path.mkdir(parents=True, exist_ok=True)
            if any(path.iterdir()):
                raise taken
            (path / "cases").mkdir()  # Of two runs that found the folder empty, one fails here.
        except FileExistsError:
            raise taken from None
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Choose another --out") from None

    def hand_to_caller(self) -> None:
        """A run under sudo should belong to the user who asked for it."""
        if "SUDO_UID" in os.environ:
            owner = int(os.environ["SUDO_UID"]), int(os.environ.get("SUDO_GID", -1))
            for entry in (*self._made, *self.path.rglob("*")):
                os.chown(entry, *owner, follow_symlinks=False)

    def discard(self) -> None:
        """Leaves things as they were found, for a run in which no agent started or an import that failed."""
        for entry in self.path.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for folder in self._made:
            if not any(folder.iterdir()):
                folder.rmdir()
