"""Harbor's idle trials, which observe nothing, beside a bare container. It needs `harbor` and `docker compose`."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.measuring import BARE, IMAGE, Row, medians, output, ratio

MORE = 10
TASK = {
    "task.toml": f'[environment]\ndocker_image = "{IMAGE}"\n',
    "instruction.md": "Do nothing.\n",
    "environment/docker-compose.yaml": "services: {main: {stop_grace_period: 0s, network_mode: none}}\n",
    "tests/test.sh": "echo 1 >/logs/verifier/reward.txt\n",
}


def rows(folder: Path) -> Iterator[Row]:
    for name, text in TASK.items():
        (folder / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "task" / name).write_text(text)
    os.environ |= {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    harbor = [
        "unshare",
        "--net",
        "harbor",
        "run",
        "--path",
        "task",
        "--agent",
        "nop",
        "--disable-verification",
        "--no-delete",
        "--yes",
    ]

    def trials(count: int) -> None:
        output([*harbor, "--n-concurrent", "1", "--n-attempts", str(count)])

    first, every, bare = medians(
        partial(trials, 1), partial(trials, 1 + MORE), partial(output, [*BARE, IMAGE, "true"]), rounds=3
    )
    assert not list(folder.glob("jobs/*/*/exception.txt")), "a trial of Harbor's failed"
    yield ratio("Harbor: one idle trial, against docker run", first, bare, None)
    yield ratio("Harbor: each further trial", (every - first) / MORE, bare, None)
