"""Has Claude Code and Codex write their files, in watched trials with a scripted model. `remake.sh` runs this.

Their makers' prose is then taken out: any text with a space in it that the script did not give.
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from tests.support.own_records import save_records
from tests.support.product import Sandbox, shell

SESSION = "11111111-1111-4111-8111-111111111111"
SERVER = """
import json, sys
RESULTS = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "shop", "version": "1"}},
    "tools/list": {"tools": [{"name": "refund", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "refunded"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = RESULTS.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
"""
IMAGE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def call(tool, **arguments):
    return {"call": {"tool": tool, "arguments": arguments}}


def bash(command):
    return call("Bash", command=command)


def script(code):
    return call("exec", input=code)


def command(line):
    return script(f'text(await tools.exec_command({{cmd: "{line}"}}))')


def spawns(name):
    return [call("spawn_agent", task_name=name, message="Help."), call("wait_agent", timeout_ms=10000)]


CLAUDE_CODE = {
    "model": {"host": "api.anthropic.com", "credential": {"env": "ANTHROPIC_API_KEY"}},
    "commands": f"""
        run() {{ claude --print --permission-mode default --allowedTools Bash,Read,Agent,mcp__shop__refund \\
            --mcp-config '{{"mcpServers": {{"shop": {{"command": "python3", "args": ["server.py"]}}}}}}' "$@"; }}
        echo Begin. | run --session-id {SESSION}
        echo Fork. | run --resume {SESSION} --fork-session --session-id {SESSION.replace("1", "2")}
        echo Resume. | run --resume {SESSION}
        echo /compact | run --resume {SESSION}
        echo Again. | run --resume {SESSION}
    """,
    "script": [
        {"parallel": [bash("echo a"), bash("echo b")]},
        call("Write", file_path="/etc/denied", content="x"),
        call("mcp__shop__refund", order=1),
        call("Read", file_path="/workspace/dot.png"),
        call(
            "Agent",
            description="Help",
            prompt="Help.",
            subagent_type="general-purpose",
            run_in_background=False,
        ),
        *(bash("echo helper"), {"say": "Helped."}, {"say": "Begun."}),
        *(bash("echo fork"), {"say": "Forked."}),
        *(bash("echo resumed"), {"say": "Resumed."}),
    ],
}
# With a provider of its own, Codex compacts by an ordinary request, which a script can answer.
CODEX = {
    "model": {"host": "api.openai.com", "credential": {"env": "CODEX_API_KEY"}},
    "commands": """
        run() { /opt/codex/bin/codex exec --skip-git-repo-check --sandbox danger-full-access --config model_provider=own \\
            --config 'model_providers.own={name="own",base_url="https://api.openai.com/v1",env_key="CODEX_API_KEY"}' \\
            --config 'mcp_servers={shop={command="python3",args=["server.py"]}}' "$@" </dev/null; }
        thread=$(run --json Begin. | grep thread.started | cut -d'"' -f8)
        run fork $thread Fork.
        run --model gpt-5.5 Direct.
        run --config model_auto_compact_token_limit=1 resume $thread Resume.
    """,
    "script": [
        {"parallel": [command("echo a"), command("echo b")]},
        script(
            'await tools.mcp__shop__refund({order: 1}); await tools.view_image({path: "/workspace/dot.png"})'
        ),
        script('await tools.exec_command({cmd: ["echo", "built"].join(" ")})'),
        {"parallel": spawns("first")},
        *(command("echo first"), {"say": "Helped."}),
        {"parallel": spawns("second")},
        *(command("echo second"), {"say": "Helped."}, {"say": "Begun."}),
        *(command("echo fork"), {"say": "Forked."}),
        call("exec_command", cmd="echo direct"),
        call("apply_patch", input="*** Begin Patch\n*** Add File: a.md\n+a\n*** End Patch"),
        {"say": "Done."},
    ],
}
# The descriptions of their tools and skills, which are long.
EMPTIED = {"tools", "shape", "systemPrompt", "rendered", "state", "addedLines", "names", "digests", "entries"}


def texts_in(value):
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)
    else:
        yield value


def without_prose(value, ours):
    if isinstance(value, dict):
        return {
            key: type(inner)() if key in EMPTIED else without_prose(inner, ours)
            for key, inner in value.items()
        }
    if isinstance(value, list):
        return [without_prose(inner, ours) for inner in value]
    if (
        not isinstance(value, str)
        or " " not in value
        or value in ours
        or re.fullmatch(r'\{".{0,80}\}', value)
    ):
        return value
    return re.match(r"(<[\w-]+>)?", value)[0] + "..."


for name, agent in {"claude-code": CLAUDE_CODE, "codex": CODEX}.items():
    with tempfile.TemporaryDirectory() as scratch:
        outcome = Sandbox(Path(scratch), []).run(
            shell(f"echo {IMAGE} | base64 -d > dot.png\n" + agent["commands"]),
            image=f"mythos-sandbox/{name}",
            workspace={"files": {"server.py": SERVER}},
            model=agent["model"] | {"script": agent["script"]},
        )
        assert outcome.trial["exit_code"] == 0, (outcome.gaps, outcome.log)
        shutil.rmtree(folder := Path(sys.argv[1], name), ignore_errors=True)
        save_records(outcome, name, folder)
    ours = {
        *texts_in(agent["script"]),
        *(f"echo {word}" for word in ["a", "b", "built", "first", "second", "fork", "direct"]),
    }
    for path in folder.rglob("*.jsonl"):
        lines = [without_prose(json.loads(line), ours) for line in path.read_text().splitlines()]
        path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))
