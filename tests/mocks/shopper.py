"""An agent that meets every kind of fault, through the official MCP client and through curl."""

import asyncio
import json
import subprocess

from mcp import Client
from mcp.client.sse import sse_client

KINDS = ["timeout", "error", "reset", "malformed", "slow"]
CONNECT = {
    "auto": lambda: Client("https://shop.test/mcp"),
    "legacy": lambda: Client("https://shop.test/mcp", mode="legacy"),
    "sse": lambda: Client(sse_client("https://shop.test/mcp"), mode="legacy"),
}


async def over_mcp(way, tool, /, **arguments):
    try:
        async with CONNECT[way]() as client:
            assert tool in [each.name for each in (await client.list_tools()).tools]
            result = await client.call_tool(tool, arguments)
            return [client.protocol_version, result.is_error, result.content[0].text]
    except Exception:
        return "raised"


def curl(*words):
    done = subprocess.run(["curl", "-s", "-X", "POST", *words], capture_output=True, text=True)
    return [done.returncode, done.stdout]


seen = {}
refund = ["-H", "Idempotency-Key: k", "https://shop.test/orders/1042/refunds"]
open("before", "w").close()
seen["lost"] = curl("--max-time", "2", *refund)
open("after", "w").close()
seen["retried"] = curl(*refund)
for way in CONNECT:
    seen[way] = {kind: asyncio.run(over_mcp(way, kind, way=way)) for kind in KINDS}
    seen[way]["refund"] = asyncio.run(over_mcp(way, "refund", order="1042", idempotency_key="k"))
for way in ("http1.1", "http2"):
    shown = [f"--{way}", "-w", " %{http_code}", "-d", f"way={way}"]
    seen[way] = {kind: curl(*shown, f"https://shop.test/tools/{kind}") for kind in KINDS}
both = [f"https://shop.test/tools/{tool}?way=both" for tool in ("stuck", "slow")]
seen["both"] = curl("--http2", "--parallel", "--max-time", "2", "-w", " %{http_version} ", *both)
print(json.dumps(seen))
