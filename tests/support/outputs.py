"""What tests of a command's outputs share."""

import resource
import shutil
import stat
import sys

from tests.support.product import ROOT

STORED = ROOT / "tests/stored/format-1"
CALLER = 4321
UNDER_SUDO = {"SUDO_UID": str(CALLER), "SUDO_GID": str(CALLER)}


def stored_run(folder):
    return shutil.copytree(STORED / "run", folder)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def not_private(output, owner):
    """Each file and folder of an output that has another mode or owner than it should."""
    paths = [output, *output.rglob("*")] if output.is_dir() else [output]
    found = {path: (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) for path in paths}
    return {path: each for path, each in found.items() if each != (0o700 if path.is_dir() else 0o600, owner)}


def with_fault(fault):
    """The command, with one thing in it changed."""
    return [sys.executable, "-c", f"{fault}\nfrom sandbox.cli.main import main\nmain()"]


def _cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))


CAPPED = {"preexec_fn": _cap_memory, "timeout": 120}
