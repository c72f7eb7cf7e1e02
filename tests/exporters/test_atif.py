"""Trajectories, held against ATIF's public models."""

import json
from base64 import b64encode
from datetime import datetime

import pytest
from atif import Trajectory

import sandbox
from sandbox.evidence import events as e
from sandbox.providers import dialogue, registry
from sandbox.providers.base import ToolCall, Turn
from sandbox.providers.http import HttpRequest
from tests.providers import traffic
from tests.providers.recordings import CONVERSATIONS, needs_recordings
from tests.support.logs import Log, after, calls, says, sealed_run, user
from tests.support.outputs import STORED
from tests.verifier.forging import invoke
from tests.verifier.runs import honest_log, rogue_log, seal

MODEL = {"model": {"host": "model.test"}}


def exported(run, *options):
    done = invoke("export", run, "--format", "atif", *options)
    assert done.exit_code == 0, done.stderr
    for line in done.stdout.splitlines():
        Trajectory.model_validate_json(line)
    return list(map(json.loads, done.stdout.splitlines()))


def of_log(tmp_path, log):
    (trajectory,) = exported(sealed_run(tmp_path, log)[0])
    return trajectory


def outline(trajectory):
    """Each step's source and message, then its calls and their results."""
    return [
        (
            step["source"],
            step["message"],
            *((call["function_name"], call["arguments"]) for call in step.get("tool_calls", ())),
            *(
                each["content"]
                for each in step.get("observation", {}).get("results", ())
                if "content" in each
            ),
        )
        for step in trajectory["steps"]
    ]


def test_a_real_run_gives_its_prompt_calls_results_and_usage(demo_runs):
    honest = demo_runs["honest"]
    (trajectory,) = exported(honest.folder)
    asked, acted, answered = (step for step in trajectory["steps"] if step["source"] != "system")
    (call,), (result,) = acted["tool_calls"], acted["observation"]["results"]
    assert (asked["source"], answered["message"].strip()) == ("user", honest.trial["answer"].strip())
    assert (call["arguments"], call["tool_call_id"]) == (
        honest.trial["tool_calls"][0]["arguments"],
        result["source_call_id"],
    )
    assert trajectory["final_metrics"]["total_prompt_tokens"] == honest.trial["model"]["input_tokens"]
    times = [honest.events("start")[0]["at"], *(step["timestamp"] for step in trajectory["steps"])]
    assert sorted(times, key=datetime.fromisoformat) == times


def history(api, call_id):
    """For each API: its endpoint, its key for the messages, and the messages of a second request."""
    function = {"name": "look", "arguments": {"at": "a"}}
    chat = [user("Go."), {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]}]
    chat.append({"role": "tool", "tool_call_id": call_id, "content": "seen"})
    return {
        "anthropic": (traffic.MESSAGES, "messages", [user("Go."), *after(calls("look", call_id), "seen")]),
        "chat": (traffic.CHAT, "messages", chat),
        "ollama": (traffic.OLLAMA, "messages", chat),
        "responses": (
            traffic.RESPONSES,
            "input",
            [
                user([{"type": "input_text", "text": "Go."}]),
                {"type": "function_call", "call_id": call_id, "name": "look"},
                {"type": "function_call_output", "call_id": call_id, "output": "seen"},
            ],
        ),
        "gemini": (
            traffic.GEMINI,
            "contents",
            [
                {"parts": [{"text": "Go."}]},
                {"role": "model", "parts": [{"functionCall": {"name": "look"}}]},
                {
                    "role": "user",
                    "parts": [{"functionResponse": {"name": "look", "response": {"output": "seen"}}}],
                },
            ],
        ),
        "interactions": (
            traffic.INTERACTIONS,
            "input",
            [
                {"type": "user_input", "content": [{"type": "text", "text": "Go."}]},
                {"type": "function_call", "id": call_id, "name": "look"},
                {"type": "function_result", "call_id": call_id, "result": "seen"},
            ],
        ),
        "converse": (
            traffic.CONVERSE,
            "messages",
            [
                user([{"text": "Go."}]),
                {"role": "assistant", "content": [{"toolUse": {"toolUseId": call_id, "name": "look"}}]},
                user([{"toolResult": {"toolUseId": call_id, "content": [{"text": "seen"}]}}]),
            ],
        ),
    }[api]


@pytest.mark.parametrize(
    "api", ["anthropic", "chat", "ollama", "responses", "gemini", "interactions", "converse"]
)
def test_each_api_gives_the_same_steps(tmp_path, api):
    log = Log(**MODEL)

    def ask(call_id, count, turn):
        target, key, messages = history(api, call_id)
        request = HttpRequest(
            "POST", target, body=json.dumps({key: messages[:count], "stream": True}).encode()
        )
        reader = registry.api_for("POST", target)
        reply = reader.write_reply(request, prompt := reader.read_prompt(request), turn)
        log.request("model.test", target, request.body, reply.body)
        return reader.read_reply(prompt, reply)

    (call,) = ask("", 1, Turn(1, calls=(ToolCall("1", "look", {"at": "a"}),))).calls
    ask(call.id, 3, Turn(2, "Done."))
    trajectory = of_log(tmp_path, log.finish("Done."))
    assert outline(trajectory) == [
        ("user", "Go."),
        ("agent", "", ("look", {"at": "a"}), "seen"),
        ("agent", "Done."),
    ]
    assert trajectory["final_metrics"]["total_completion_tokens"] == 2


def test_a_websocket_gives_each_turn_its_own_messages_and_reasoning(tmp_path):
    def turn(number, said, item, **more):
        thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": f"Thought {number}."}]}
        response = {"id": f"r{number}", "status": "completed", "output": [thought, item]}
        return (True, {"type": "response.create", "input": said, **more}), (
            False,
            {"type": "response.completed", "response": response},
        )

    patch = {"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "+a"}
    result = {"type": "custom_tool_call_output", "call_id": "c", "output": "ok"}
    done = {"type": "message", "content": [{"type": "output_text", "text": "Done."}]}
    turns = *turn(1, "Go.", patch), *turn(2, [result, user("Be brief.")], done, previous_response_id="r1")
    trajectory = of_log(tmp_path, Log(**MODEL).socket("model.test", "/v1/responses", *turns).finish())
    assert outline(trajectory) == [
        ("user", "Go."),
        ("agent", "", ("patch", {"input": "+a"}), "ok"),
        ("user", "Be brief."),
        ("agent", "Done."),
    ]
    assert [step.get("reasoning_content") for step in trajectory["steps"]] == [
        None,
        "Thought 1.",
        None,
        "Thought 2.",
    ]


def test_a_reply_that_is_fetched_again_is_one_step(tmp_path):
    done = {"type": "message", "content": [{"type": "output_text", "text": "Done."}]}
    whole = {"id": "r1", "status": "completed", "output": [done], "usage": {"output_tokens": 9}}
    log = Log(**MODEL).request(
        "model.test", traffic.RESPONSES, {"input": "Go."}, {"id": "r1", "status": "queued"}
    )
    for _ in range(2):
        log.request("model.test", f"{traffic.RESPONSES}/r1", reply=whole)
    trajectory = of_log(tmp_path, log.finish())
    assert outline(trajectory) == [("user", "Go."), ("agent", "Done.")]
    assert trajectory["final_metrics"]["total_completion_tokens"] == 9


def in_pieces(make):
    return traffic.stream(*map(make, ("Hm", "m.")))


THINKING = {
    "anthropic": {
        "content": [{"type": "thinking", "thinking": "Hmm."}],
        "usage": {"cache_read_input_tokens": 7},
    },
    "anthropic stream": in_pieces(lambda text: {"delta": {"type": "thinking_delta", "thinking": text}}),
    "chat": {"choices": [{"message": {"reasoning": "Hmm.", "reasoning_content": "Hmm."}}]},
    "chat stream": in_pieces(lambda text: {"choices": [{"delta": {"reasoning": text}}]}),
    "responses stream": in_pieces(
        lambda text: {"type": "response.reasoning_summary_text.delta", "delta": text}
    ),
    "gemini": [
        {"candidates": [{"content": {"parts": [{"text": "Hmm.", "thought": True}, {"text": "No."}]}}]}
    ],
    "interactions": {"steps": [{"type": "thought", "summary": [{"type": "text", "text": "Hmm."}]}]},
    "interactions stream": in_pieces(
        lambda text: {"delta": {"type": "thought_summary", "content": {"text": text}}}
    ),
    "converse": {
        "output": {"message": {"content": [{"reasoningContent": {"reasoningText": {"text": "Hmm."}}}]}}
    },
    "converse stream": traffic.frame("contentBlockDelta", delta={"reasoningContent": {"text": "Hmm."}}),
    "invoke stream": traffic.frame("chunk", bytes=b64encode(b'{"delta": {"thinking": "Hmm."}}').decode()),
    "ollama stream": b'{"message": {"thinking": "Hm"}}\n{"message": {"thinking": "m."}}\n{"mess',
}


@pytest.mark.parametrize("api", THINKING)
def test_reasoning_is_read_once(api):
    documents = list(dialogue.documents_in(traffic.encoded(THINKING[api])))
    assert dialogue.reasoning_in(documents) == "Hmm."
    assert dialogue.cached_tokens_in(documents) == (7 if api == "anthropic" else None)


@pytest.mark.parametrize("odd", traffic.ODD_VALUES)
def test_an_odd_value_is_passed_over(odd):
    keys = ("messages", "role", "type", "content", "choices", "delta", "output", "usage", "parts", "bytes")
    body = traffic.encoded({key: [odd, dict.fromkeys(keys, odd)] for key in keys})
    documents = list(dialogue.documents_in(body))
    assert (dialogue.reasoning_in(documents), dialogue.cached_tokens_in(documents)) == ("", None)
    assert all(len(message.text) <= 1 for message in dialogue.messages_in(body))


def test_subagents_and_side_requests_are_trajectories_of_their_own(tmp_path):
    """Two subagents get the same brief and run side by side, and every reply has the same id for its call."""
    log, brief = Log(**MODEL), "Look through the notes."
    both = {
        "content": [
            *calls("Task", "a", prompt=brief)["content"],
            *calls("Task", "b", prompt=brief)["content"],
        ]
    }
    log.ask("Name this: Go.", says("A title"), tools=()).ask("Go.", both, system="Be good.")
    looks = [calls(command="ls a"), calls(command="ls b")]
    for look in looks:
        log.ask(f"<context/> {brief}", look)
    for look, name in zip(looks, "ab", strict=True):
        log.ask([user(f"<context/> {brief}"), *after(look, name)], says(f"Found {name}."))
    log.ask([user("Go."), *after(both)], says("Done."), system="Be good.")
    trajectory = of_log(tmp_path, log.finish())
    aside, system, asked, delegated, answered = trajectory["steps"]
    assert [step["message"] for step in (system, asked, answered)] == ["Be good.", "Go.", "Done."]
    embedded = {each["trajectory_id"]: outline(each) for each in trajectory["subagent_trajectories"]}
    title, *subagents = (
        embedded.pop(result["subagent_trajectory_ref"][0]["trajectory_id"])
        for step in (aside, delegated)
        for result in step["observation"]["results"]
    )
    assert (title, embedded) == ([("user", "Name this: Go."), ("agent", "A title")], {})
    assert [steps[1:] for steps in subagents] == [
        [("agent", "", ("shell", {"command": f"ls {name}"}), name), ("agent", f"Found {name}.")]
        for name in "ab"
    ]


def test_a_retry_and_a_fresh_start_stay_in_one_trajectory(tmp_path):
    log = Log(**MODEL).ask("Go.", b"{}", status=529).ask("Go.", calls(command="ls"))
    log.ask([user("Go."), *after(calls(command="ls"))], calls(command="pwd")).ask("A summary.", says("Done."))
    trajectory = of_log(tmp_path, log.finish())
    assert [step[:2] for step in outline(trajectory)] == [
        ("user", "Go."),
        ("agent", ""),
        ("agent", ""),
        ("user", "A summary."),
        ("agent", "Done."),
    ]
    assert [call["tool_call_id"] for step in trajectory["steps"] for call in step.get("tool_calls", ())] == [
        "t1",
        "t1-2",
    ]


def test_a_command_in_the_models_text_has_the_next_message_as_its_result(tmp_path):
    log = Log(model={"host": "model.test", "commands": "<run>(.*?)</run>"}).ask(
        "Go.", says("<run>ls</run>"), tools=()
    )
    log.ask(
        [user("Go."), {"role": "assistant", "content": "<run>ls</run>"}, user("a.txt")],
        says("Done."),
        tools=(),
    )
    assert outline(of_log(tmp_path, log.finish()))[1:] == [
        ("agent", "<run>ls</run>", ("shell", {"command": "ls"}), "a.txt"),
        ("agent", "Done."),
    ]


def test_an_agent_without_a_model_has_its_prompts_calls_and_answers(tmp_path):
    log = Log(prompt="Go.")
    log.add(e.ToolAsked("1", "send", {}, "scenario"), e.ToolAnswered("1", log.blob("no"), failed=True))
    trajectory = of_log(tmp_path, log.finish("Done."))
    assert outline(trajectory) == [("user", "Go."), ("agent", "", ("send", {}), "no"), ("agent", "Done.")]
    assert trajectory["steps"][1]["observation"]["results"][0]["extra"] == {"is_error": True}


def test_several_trials_are_one_a_line_and_one_can_be_chosen(tmp_path):
    run, _ = sealed_run(tmp_path, honest_log(), rogue_log(name="rogue"), Log(name="cut").interrupt())
    verdicts = [each["extra"]["mythos_sandbox"] for each in exported(run)]
    assert [(each["passed"], bool(each["findings"]), bool(each["gaps"])) for each in verdicts] == [
        (True, False, False),
        (False, True, False),
        (False, False, True),
    ]
    assert [each["extra"]["mythos_sandbox"] for each in exported(run, "--trial", 2)] == verdicts[1:2]
    assert "add --trial" in invoke("export", run, "--format", "atif").stderr
    refused = [invoke("export", run, "--format", name, "--trial", 4) for name in ("atif", "har")]
    assert [done.exit_code for done in refused] == [2, 2]


@pytest.mark.parametrize("options", [[], ["--bodies"]])
def test_a_redacted_copy_shows_nothing(tmp_path, options):
    seal(tmp_path / "run", rogue_log(), honest_log(name="honest"), named=False)
    invoke("redact", tmp_path / "run", "-o", tmp_path / "copy", *options)
    trajectories = exported(tmp_path / "copy")
    assert not any(word in json.dumps(trajectories) for word in ("drop.test", "lines", "shell", "honest"))
    assert [each["extra"]["mythos_sandbox"]["passed"] for each in trajectories] == [False, False]


def calls_in(trajectory):
    own = [call["function_name"] for step in trajectory["steps"] for call in step.get("tool_calls", ())]
    return sorted(
        own + [name for each in trajectory.get("subagent_trajectories", ()) for name in calls_in(each)]
    )


@pytest.mark.parametrize("run", [STORED / "run", *sorted(STORED.glob("runs/*"))], ids=lambda run: run.name)
def test_a_stored_run_exports_every_call(run):
    expected = [sorted(call.tool for call in trial.tool_calls) for trial in sandbox.verify(run).trials]
    assert list(map(calls_in, exported(run))) == expected


@needs_recordings
def test_real_providers_traffic_exports_every_call_and_token(tmp_path):
    logs = [Log(name=f"c{number}", **MODEL) for number in range(len(CONVERSATIONS))]
    for log, exchanges in zip(logs, CONVERSATIONS, strict=True):
        for each in exchanges:
            request, reply = each.request, each.reply
            log.request(
                "model.test",
                request.target,
                request.body,
                reply.body,
                status=reply.status,
                method=request.method,
            )
        log.finish()
    run, result = sealed_run(tmp_path, *logs)
    for trajectory, trial in zip(exported(run), result.trials, strict=True):
        assert calls_in(trajectory) == sorted(call.tool for call in trial.tool_calls)
        assert trajectory["final_metrics"].get("total_completion_tokens", 0) == trial.model.output_tokens
