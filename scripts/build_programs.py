"""The wheel's build hook: compiles what must run in any image or on any host, and so needs no library."""

import os
import shlex
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_MODULE = ["-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-U_FORTIFY_SOURCE", "-Wl,-Bsymbolic"]
PROGRAMS = {
    "sandbox/container/gate": ("gate.c", ["-static"]),
    "sandbox/container/nss_roots.module": ("nss_roots.c", _MODULE),
    "sandbox/sensors/native/tracer": ("*.c", ["-static", "-pthread"]),
}
"""Each is compiled from these files of its folder, with these flags."""


class BuildPrograms(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        compiler = [*shlex.split(os.environ.get("CC", "cc")), "-Os", "-s", "-Wall", "-Wextra"]
        try:
            for name, (pattern, flags) in PROGRAMS.items():
                program = Path(self.root, name)
                sources = sorted(program.parent.glob(pattern))
                subprocess.run([*compiler, *flags, "-o", program, *sources], check=True)
        except (FileNotFoundError, subprocess.CalledProcessError) as error:
            raise SystemExit(
                "Building mythos-sandbox needs a C compiler and a static C library: "
                "install gcc and libc6-dev (Debian, Ubuntu) or gcc and glibc-static (Fedora)."
            ) from error
        platform = sysconfig.get_platform().replace("-", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"].extend(f"/{name}" for name in PROGRAMS)
