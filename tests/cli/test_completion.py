import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ver", ["verify"]),
        ("run --policy cla", ["claude-code"]),
        ("events RUN --kind netw", ["network"]),
        ("export RUN --format sa", ["sarif"]),
    ],
)
def test_bash_completes(line, offered):
    script = f"""
        eval "$(_MYTHOS_SANDBOX_COMPLETE=bash_source mythos-sandbox)"
        COMP_WORDS=(mythos-sandbox {line}); COMP_CWORD={len(line.split())}
        _mythos_sandbox_completion mythos-sandbox; echo "${{COMPREPLY[@]}}"
    """
    env = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    assert (
        subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True).stdout.split()
        == offered
    )
