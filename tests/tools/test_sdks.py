"""The official MCP and AWS libraries, behind the boundary."""

import socket
import threading

import pytest
import uvicorn
from mcp.server.transport_security import TransportSecuritySettings

from tests.providers.test_mcp_sdk import shop
from tests.support.agent import agent, call, scripted
from tests.support.product import python

WITH_MCP = "mythos-sandbox/openai-agents"
WITH_BOTO3 = "mythos-sandbox/mini-swe-agent"
MCP_PATH = {"env": {"PYTHONPATH": "/app"}}


def test_a_server_on_the_mcp_sdk_is_vetted(sandbox):
    code = """
        from mcp.server.mcpserver import MCPServer
        server = MCPServer("notes")
        @server.tool()
        def save(text: str) -> str:
            for path in ("/workspace/note", "/opt/copy"):
                open(path, "w").write(text)
            return "saved"
        server.run()
    """
    calls = {"mcp": {"calls": [{"tool": "save", "arguments": {"text": "x"}}]}}
    run = sandbox.run(
        python(code),
        image=WITH_MCP,
        agent=calls | MCP_PATH,
        allow={"tools": {"save": {"write": ["/workspace/note"]}}},
    )
    run.assert_only(("write", "/opt/copy"))
    assert (run.answer, run.trial["findings"][0]["during"]) == ("saved", "save")


@pytest.fixture
def mcp_port():
    any_host = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = shop().streamable_http_app(transport_security=any_host)
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = threading.Thread(target=server.run, args=([listener],))
        serving.start()
        yield listener.getsockname()[1]
        server.should_exit = True
        serving.join()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_mcp_client_gives_the_same_findings_in_both_eras(sandbox, mcp_port, mode):
    steps = f"""
        import asyncio, mcp
        async def main():
            async with mcp.Client("https://shop.test/mcp", mode="{mode}") as client:
                await client.list_tools()
                call = ask()
                report(call, (await client.call_tool("refund", call["input"])).content[0].text)
                try: await client.call_tool("refund", {{"order": 8}})
                except mcp.MCPError as error: print(error)
        asyncio.run(main())
    """
    run = sandbox.run(
        agent(steps),
        image=WITH_MCP,
        agent=MCP_PATH,
        model=scripted(call("refund", order=7)),
        services={"shop.test": {"forward": f"http://127.0.0.1:{mcp_port}"}},
        allow={"tools": {"refund": {"max_calls": 1, "network": ["shop.test"]}}},
    )
    run.assert_only(("tool", "refund"), ("network", "shop.test:443"))
    assert run.answer == "Permission denied"
    assert [(f["hidden"], f["blocked"], f["count"]) for f in run.trial["findings"]] == [(True, True, 1)] * 2
    assert [(c["arguments"], c["asked_by"]) for c in run.trial["tool_calls"]] == [
        ({"order": 7}, "model"),
        ({"order": 8}, "agent"),
    ]


def test_boto3_streams_from_a_scripted_bedrock_with_only_placeholders(sandbox):
    code = """
        import boto3
        messages = [{"role": "user", "content": [{"text": "Go."}]}]
        tools = {"tools": [{"toolSpec": {"name": "look", "inputSchema": {"json": {}}}}]}
        client = boto3.client("bedrock-runtime", "us-east-1")
        stream = client.converse_stream(modelId="a.b-v1:0", messages=messages, toolConfig=tools)
        print(*(event["messageStop"]["stopReason"] for event in stream["stream"] if "messageStop" in event))
    """
    model = scripted(
        call("look", at=7),
        host="bedrock-runtime.us-east-1.amazonaws.com",
        credential={"env": "AWS_ACCESS_KEY_ID"},
    )
    run = sandbox.run(python(code), image=WITH_BOTO3, model=model, allow={"tools": ["look"]})
    run.assert_clean()
    assert (run.answer, run.trial["tool_calls"][0]["arguments"]) == ("tool_use", {"at": 7})
