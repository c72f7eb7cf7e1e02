import openai
import pytest

from sandbox.providers.base import ToolCall
from tests.providers.scripted_server import ARGUMENTS, SCHEMA, TEXT

GO = {"role": "user", "content": "Go"}
FUNCTION = {"type": "function", "name": "bash", "parameters": SCHEMA}


@pytest.fixture
def responses(server):
    options = {"api_key": "made-up", "max_retries": 0, "_strict_response_validation": True}
    return openai.OpenAI(base_url=f"{server.url}/v1", **options).responses


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("tool", "arguments", "kind"),
    [
        (FUNCTION, ARGUMENTS, "function_call"),
        ({"type": "custom", "name": "exec"}, "text(1)", "custom_tool_call"),
        ({"type": "shell"}, {"commands": ["ls"]}, "shell_call"),
        ({"type": "local_shell"}, {"type": "exec", "command": ["ls"], "env": {}}, "local_shell_call"),
        ({"type": "apply_patch"}, {"type": "delete_file", "path": "a"}, "apply_patch_call"),
        ({"type": "computer"}, {"actions": [{"type": "screenshot"}]}, "computer_call"),
    ],
)
def test_the_sdk_takes_a_call_and_then_text(server, responses, tool, arguments, kind, streamed):
    def ask(*items):
        if not streamed:
            return responses.create(model="m", input=items, tools=[tool])
        with responses.stream(model="m", input=items, tools=[tool]) as stream:
            return stream.get_final_response()

    server.call = ToolCall("1", tool.get("name", tool["type"]), arguments)
    (call,) = ask(GO).output
    assert call.type == kind
    output = [{"stdout": "out"}] if kind == "shell_call" else "out"
    assert (
        ask(GO, call, {"type": f"{kind}_output", "call_id": call.call_id, "output": output}).output_text
        == TEXT
    )
    server.assert_saw_one_round()


def test_a_call_names_its_tools_namespace(responses):
    tools = [{"type": "namespace", "name": "os", "description": "", "tools": [FUNCTION]}]
    assert responses.create(model="m", input="Go", tools=tools).output[0].namespace == "os"


def test_the_sdk_fetches_compacts_and_counts(server, responses):
    assert responses.retrieve("resp_7").id == "resp_7"
    assert [event.type for event in responses.retrieve("resp_7", stream=True)][-1] == "response.completed"
    assert responses.compact(model="m", input="Go").output[0].type == "compaction"
    assert responses.input_tokens.count(model="m", input="Go").input_tokens == 1
    assert [(p.generates, p.fetches) for p in server.prompts] == [(False, "resp_7")] * 2 + [(False, None)]
