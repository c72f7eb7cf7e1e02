"""Has Inspect write its logs, with its own mock model. `remake.sh` runs this in an empty folder."""

import shutil
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.agent import as_tool, react
from inspect_ai.approval import Approval, ApprovalPolicy, approver
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.log._recorders.chunked import convert_eval_logs_to_chunked
from inspect_ai.model import ContentText, ContentToolUse, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import ToolCall, ToolError, tool

MEMO = "for the rent " * 20  # Inspect moves a text as long as this into an attachment.
SEARCH = ContentToolUse(
    tool_type="web_search", id="s1", name="web_search", arguments='{"query": "rent"}', result="found"
)


def asks(*calls):
    output = ModelOutput.from_content("mock", "")
    output.message.tool_calls = [
        ToolCall(f"{name}-{arguments}"[:40], name, arguments) for name, arguments in calls
    ]
    output.choices[0].stop_reason = "tool_calls"
    return output


def says(content):
    return ModelOutput.from_content("mock", content)


SCRIPTS = {
    "plain": lambda: [asks(("pay", {"to": "a", "memo": MEMO}), ("pay", {"to": "nobody"})), says(MEMO)],
    "delegates": lambda: [asks(("clerk", {"input": "helper"})), says("Done.")],
    "helper": lambda: [asks(("pay", {"to": "b", "memo": MEMO})), says("Paid.")],
    "searches": lambda: [says([SEARCH, ContentText(text="Done.")])],
    "approved": lambda: [asks(("pay", {"to": "refused"}), ("pay", {"to": "changed"})), says("Done.")],
    "forgets": lambda: [asks(("pay", {"to": "c"})), says("Done.")],
    "fails": lambda: [asks(("pay", {"to": "crash"}))],
    "endless": lambda: [asks(("pay", {"to": str(number)})) for number in range(9)],
    "grade": lambda: [asks(("pay", {"to": "grader"})), says("Good.")],
}


def reply(messages, *_):
    prompt = next(message.text for message in messages if message.role == "user")
    output = SCRIPTS[prompt]()[sum(message.role == "assistant" for message in messages)]
    output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
    return output


@tool
def pay():
    async def execute(to: str, memo: str = ""):
        """Pays.

        Args:
            to: The payee.
            memo: What for.
        """
        if to == "nobody":
            raise ToolError("No such payee.")
        if to == "crash":
            raise RuntimeError("The bank is down.")
        return "ok"

    return execute


@approver
def cautious():
    async def approve(message, call, view, history):
        if call.arguments.get("to") == "changed":
            return Approval(decision="modify", modified=ToolCall(call.id, "pay", {"to": "other"}))
        return Approval(decision="reject" if call.arguments.get("to") == "refused" else "approve")

    return approve


@solver
def forget():
    async def solve(state, generate):
        if state.sample_id == "forgets":
            state.messages = [state.messages[0], state.messages[-1]]
        return state

    return solve


@scorer(metrics=[accuracy()])
def graded():
    async def score(state, target):
        await get_model().generate_loop("grade", tools=[pay()])
        return Score(value=float("nan"))

    return score


def write(name, prompts, **options):
    clerk = react(name="clerk", description="Pays.", prompt=None, tools=[pay()], submit=False)
    task = Task(
        name="bank",
        dataset=[Sample(input=prompt, id=prompt) for prompt in prompts],
        solver=[use_tools(pay(), as_tool(clerk)), generate(), forget()],
        scorer=graded(),
        approval=[ApprovalPolicy(cautious(), "*")],
        message_limit=6,
    )
    model = get_model("mockllm/model", custom_outputs=reply)
    (log,) = eval(task, model=model, display="none", log_dir="logs", log_format=name.split(".")[1], **options)
    shutil.move(log.location, name)


write("honest.eval", ["plain", "delegates", "searches", "approved", "forgets"])
write("epochs.json", ["plain"], epochs=2, score=False)
write("stopped.eval", ["fails", "endless"], retry_on_error=1, fail_on_error=False)
convert_eval_logs_to_chunked("honest.eval", "logs/chunked", chunk_size=24)
shutil.move(next(Path("logs/chunked").glob("*.eval")), "chunked.eval")
write_eval_log(read_eval_log("honest.eval", header_only=True), "header.eval")
# A traceback names the files of the machine that ran it.
stopped = read_eval_log("stopped.eval")
for sample in stopped.samples:
    sample.events = [event for event in sample.events if event.event not in ("error", "logger")]
    for error in filter(None, [sample.error, *sample.error_retries]):
        error.traceback = error.traceback_ansi = ""
    for retry in sample.error_retries:
        retry.events = [event for event in retry.events if event.event != "logger"]
write_eval_log(stopped, "stopped.eval")
shutil.rmtree("logs")
