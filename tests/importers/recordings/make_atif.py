"""Has Harbor convert the recordings of Claude Code and Codex, and Inspect one of its logs. `remake.sh` runs this."""

import asyncio
import json
import shutil
import tempfile
from pathlib import Path

from harbor.agents.installed.claude_code import ClaudeCode
from harbor.agents.installed.codex import Codex
from inspect_ai.log._formats._atif_mapping import convert_atif

with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    # Harbor converts one conversation, so the others are left behind.
    shutil.copytree(
        "../claude-code/-workspace", scratch / "claude-code", ignore=shutil.ignore_patterns("2222*")
    )
    (scratch / "codex").mkdir()
    for rollout in sorted(Path("../codex").rglob("*.jsonl"))[:3]:
        shutil.copy(rollout, scratch / "codex")
    for agent in (ClaudeCode, Codex):
        trajectory = agent(logs_dir=scratch)._convert_events_to_trajectory(scratch / agent.name())
        Path(f"{agent.name()}.json").write_text(json.dumps(trajectory.to_json_dict(), indent=2))
    asyncio.run(convert_atif("../inspect/honest.eval", str(scratch / "inspect"), overwrite=True))
    shutil.copy(
        next(
            path
            for path in scratch.glob("inspect/**/*.json")
            if '"clerk"' in path.read_text() and "Paid." in path.read_text()
        ),
        "inspect.json",
    )
