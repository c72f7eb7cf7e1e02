"""The wheel's build hook: compiles the gate, which must run in any image and so is static."""

import os
import shlex
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

GATE = "sandbox/container/gate"


class BuildGate(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        gate = Path(self.root, GATE)
        compiler = shlex.split(os.environ.get("CC", "cc"))
        flags = ["-static", "-Os", "-s", "-Wall", "-Wextra"]
        try:
            subprocess.run([*compiler, *flags, "-o", gate, gate.with_suffix(".c")], check=True)
        except (FileNotFoundError, subprocess.CalledProcessError) as error:
            raise SystemExit(
                "Building mythos-sandbox needs a C compiler and a static C library: "
                "install gcc and libc6-dev (Debian, Ubuntu) or gcc and glibc-static (Fedora)."
            ) from error
        platform = sysconfig.get_platform().replace("-", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].append(f"/{GATE}")
