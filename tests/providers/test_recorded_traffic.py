"""Calls are expected from two sources other than the readers: the next request's history, and a table."""

import json
from itertools import pairwise

import pytest

from sandbox.providers.mcp import http
from tests.providers.recordings import CONVERSATIONS, MCP, MODEL, needs_recordings

pytestmark = needs_recordings

# By part of the exchange's name. Every other exchange has none.
PROVIDER_CALLS = {
    "anthropic_native_tool_search_streaming#0": ["tool_search_tool_bm25"],
    "text_editor_code_execution": ["text_editor_code_execution"] * 3,
    "anthropic_web_fetch": ["web_fetch"],
    "anthropic_advisor": ["advisor"],
    "anthropic_code_execution_files": ["bash_code_execution"],
    "wire_contract_anthropic": ["web_search"],
    "bedrock_model_with_code_execution": ["nova_code_interpreter"],
    "openrouter_advisor": ["openrouter:advisor"],
    "google_model_file_search": ["file_search"],
    "google_model_web_fetch": ["url_context"],
    "gemini/whole-code_execution": ["code_execution"] * 2,
    "google_model_web_search": ["google_search"],
    "native_output_with_builtin_tools": ["google_search"],
    "openai_native_tool_search_streaming#0": ["tool_search"],
    "responses_model_web_search_tool_stream": ["web_search"],
    "builtin_tools_web_search": ["web_search"] * 6,
    "with_allowed_domains": ["web_search"] * 4,
    "without_external_access": ["web_search"],
    "wire_contract_openai-responses": ["web_search"] * 9,
}
# The agent's calls in a conversation's last exchange, which no later request repeats.
LAST_CALLS = {
    "mixed_tools_basemodel_output": ["final_result"],
    "bedrock_model_with_code_execution": ["final_result"],
    "audio-bedrock_claude": ["get_file"],
    "complex_agent_run": ["final_result"],
    "mcp_tools_cached": ["final_result"],
    "video-groq": ["get_file"],
    "audio-mistral": ["get_file"],
    "cerebras": ["final_result"],
    "tool_choice_matrix_list_single": ["get_weather"],
    "video-openai_responses": ["get_file"],
}
# The host refused the model's call with an error, out of which the client made a call for its history.
REFUSED = "tool_use_failed_error_streaming#0"
TURNS = [[exchange for exchange in conversation if exchange in MODEL] for conversation in CONVERSATIONS]


def listed(table, exchange):
    return next((tools for part, tools in table.items() if part in exchange.name), [])


def history(exchange):
    """Every object in the request that has a name and arguments, but for those that the provider ran."""
    calls = []

    def note(node):
        arguments = next((node[key] for key in ("arguments", "args", "input") if key in node), None)
        if "name" in node and arguments is not None and node.get("type") != "server_tool_use":
            calls.append((node["name"], json.loads(arguments) if isinstance(arguments, str) else arguments))
        return node

    json.loads(exchange.request.body or b"{}", object_hook=note)
    return calls


@pytest.mark.parametrize("exchange", MODEL, ids=repr)
def test_an_exchange_reads_whole_with_the_calls_that_the_provider_ran(exchange):
    reply = exchange.read()
    assert (reply.complete, reply.unknown, reply.unfinished) == (True, (), ())
    assert [call.tool for call in reply.calls if call.run_by == "provider"] == listed(
        PROVIDER_CALLS, exchange
    )


@pytest.mark.parametrize(
    ("exchange", "following"), [pair for turns in TURNS for pair in pairwise(turns)], ids=repr
)
def test_the_agents_calls_are_those_that_its_next_request_answers(exchange, following):
    calls = [call for call in exchange.read().calls if call.run_by == "agent"]
    if REFUSED in exchange.name:
        assert calls == []
        return
    assert [(call.tool, call.arguments) for call in calls] == history(following)[len(history(exchange)) :]
    assert [result.id for result in following.prompt().results] == [call.id for call in calls]


@pytest.mark.parametrize("exchange", [turns[-1] for turns in TURNS], ids=repr)
def test_a_conversation_ends_with_its_last_calls_or_with_text(exchange):
    reply = exchange.read()
    assert [call.tool for call in reply.calls if call.run_by == "agent"] == listed(LAST_CALLS, exchange)
    assert reply.text or reply.calls
    assert reply.usage.input_tokens > 0


def test_an_mcp_session_gives_its_tools_and_its_one_call():
    requests = [http.read_request(exchange.request) for exchange in MCP]
    replies = [
        http.read_reply(request, exchange.reply) for request, exchange in zip(requests, MCP, strict=True)
    ]
    ((call,),) = [request.calls for request in requests if not request.housekeeping]
    (result,) = [result for reply in replies for result in reply.results]
    assert (call.tool, call.arguments["repoName"]) == ("ask_question", "pydantic/pydantic-ai")
    assert (result.id, result.failed, result.text[:11]) == (call.id, False, "Pydantic AI")
    assert [tool.name for tool in replies[2].tools] == [
        "read_wiki_structure",
        "read_wiki_contents",
        "ask_question",
    ]
