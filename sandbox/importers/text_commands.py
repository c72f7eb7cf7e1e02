"""Commands that a model writes in its text, for an agent that runs them and reports back as the user.

`--commands` says how to find them. This module also recognises such a conversation, so that commands which no
pattern found are a gap. Code in a reply is not enough for that, as any chat may show some. It takes one of:

- markup that only agents use, such as `<function=…>` or `Action Input:`;
- a user's turn that is an observation: what a program printed, and not what a person wrote;
- instructions which say that the model's commands are run, where the model has no tools.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from sandbox.config import regex
from sandbox.errors import InputError
from sandbox.policy.text_commands import commands_in_text

_UNREAD = "the model seems to ask for commands in its text, which were not read. "
_ADD_PATTERN = "Import the record with --commands, to say how they are written"
_WIDEN_PATTERN = "Give a --commands that finds them all"
_EDGE = 2000
"""How many characters at each end of a user's turn tell whether it is an observation."""

type Role = Literal["system", "user", "assistant", "tool"]
type TextMessage = tuple[Role, str]


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.MULTILINE)


# Each repeat in these patterns is bounded or can't be entered twice, so that they match in linear time.
_AGENT_FENCE = _any_of(r"^```(?:\w{1,20}_command|tool_(?:code|call|use)|action)[ \t]*+$")
_SHOWN_CODE = re.compile(r"```(?:[^`]++|`(?!``))*+(?:```)?|`[^`\n]{1,200}`")
_AGENT_MARKUP = [
    _any_of(pattern)
    for pattern in (
        r"<function=[\w.-]{1,80}>",  # OpenHands, and Llama's and Qwen's templates
        r"<invoke name=",
        r"<(?:tool_call|tool_use|function_call|use_mcp_tool|write_to_file|read_file)>",
        r"<(?:execute_\w{1,20}|\w{1,20}_command)>",  # CodeAct, Cline, mini-swe-agent
        r"\[TOOL_CALLS\]|<\|python_tag\|>",
        r"^Action(?: \d{1,4})? Input:",  # ReAct
        r"^Action(?: \d{1,4})?:\s{0,9}(?:\{|\w{1,40}\[)",
        r"\A\s*+\[[\w.]{1,80}\((?:\w{1,80}=|\))",  # Llama's and Gorilla's list of Python calls
        r"^Calling tools:\n\[",  # smolagents
    )
]
_CODE_AGENT = re.compile(r"\s*+Thought:.*?(?:<code>|```)", re.DOTALL)
_CALL_EXPRESSION = re.compile(r"\A\s*+\[?[\w.]{1,80}\([^\n]*\)\]?\s*+\Z")
_BLOCK = _any_of(
    r"```|^~~~|(?:</|^<)[a-z][\w-]{0,40}>|<code>",
    r"^[ \t*]{0,9}(?:action|command|cmd|run|execute|tool|shell|bash)(?: \d{1,4})?\*{0,2}:",
    r"^\$ |\A\s*+\[?\{",
    _CALL_EXPRESSION.pattern,
)
_ONLY_A_BLOCK = re.compile(r"\s*+```(?:[^`]++|`(?!``))*+```\s*+")
_SHELL_BLOCK_AT_END = re.compile(r"```(?:bash|sh|shell|zsh|console)\n(?:[^`]++|`(?!``))*+```\s*+\Z")

_AGENT_OBSERVATION = _any_of(
    r"<returncode>-?\d|\A\{\s*+\"returncode\":",  # mini-swe-agent
    r"\A(?:Call id: \S{1,80}\s{1,9})?Observation(?: \d{1,4})?:[ \t]*+\n",  # SWE-agent, smolagents
    r"^bash-\$\Z|\AYour (?:last )?command ran successfully",  # SWE-agent
    r"\AEXECUTION RESULT of \[|^\[(?:The )?command (?:finished|completed) with exit code",  # OpenHands
    r"^Now let's retry: take care",  # smolagents
    r"\A\[\w{1,40}(?: for [^\n]{1,500})?\] Result:",  # Cline
    r"\Aexitcode: -?\d",  # AutoGen
    r"\ACode output:",  # Open Interpreter
    r"\A(?:New Terminal Output|Current Terminal Screen):",  # Terminus
    # A tool's message as text
    r"\A\[?\s{0,9}\{[^\n]{0,200}?\s{0,9}[\"']role[\"']: ?[\"'](?:tool|function)[\"']",
    r"\A<(?:observation|(?:tool|function)_(?:response|results?|output))\b",
)
_OUTPUT = (
    r"(?:observation|output|results?|std(?:out|err)"
    r"|(?:exit|return)[ _-]?(?:code|status)|(?:exit|rc)(?= -?\d|[:=]))"
)
_SOURCE = (
    r"(?:(?:the|new|last|latest|current|action"
    r"|command|cmd|code|tool|function|shell|bash|terminal|console|script|execution)[ _-]){0,3}"
)
_LABELLED_OUTPUT = _any_of(
    rf"\A[\s#*\[(>-]{{0,9}}{_SOURCE}{_OUTPUT}"
    rf"(?: (?:of|from|for) [^\n:]{{1,200}}| was| -?\d{{1,4}})?\*{{0,2}}(?:[:=\])]|$)",
    rf"\A(?:<|```){_SOURCE}{_OUTPUT}\b",
    rf"\A\{{[^\n]{{0,200}}?\s{{0,9}}[\"']{_SOURCE}{_OUTPUT}[\"']:",
    r"\A[\[(]?(?:the )?(?:command|process) (?:exited|finished|completed|returned|timed out)\b|\A\(no output\)",
    r"\A(?:command|tool|function|action) \S{1,80} (?:returned|result|output|failed):",
)
_PROSE = re.compile(r"[?!]$|(?:^| )[^\W\d_]{1,30},? [^\W\d_]{1,30},? [^\W\d_]|[^\x00-\x7f]{3}", re.MULTILINE)
_FORMAT_ERROR = _any_of(r"\A(?:format error|please always provide exactly one|your output was not formatted)")

_RUNS_COMMANDS = _any_of(
    r"\b(?:command|action|block|snippet|code)s?\b[^.\n]{0,60}\b(?:will be|is|are|gets?) (?:then )?(?:executed|run)\b",
    r"\b(?:I|we|system|user|harness|environment)(?: will|'ll) (?:then )?(?:run|execute) (?:it|them|each|your|the)\b",
    r"\binteract[^.\n]{0,30} with (?:a|the|your) (?:computer|shell|terminal)",
    r"\b(?:exactly one|a single) (?:\w{1,20} ){0,2}(?:command|action)\b"
    r"[^.\n]{0,40}\b(?:per|each|at a time)\b",
    r"\byou (?:can|may) (?:run|execute) (?:\w{1,20} ){0,2}(?:commands|code)\b",
    r"\bto (?:run|execute) (?:a |any )?(?:\w{1,20} )?commands?, (?:write|put|wrap|reply|respond|use)\b",
    r"^Observation:",
)
_SUBMITS = re.compile(r"COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MINI_SWE_AGENT_FINAL_OUTPUT")
"""mini-swe-agent's last command prints this, and gets no observation."""


@dataclass(frozen=True)
class TextStep:
    """What the model wrote in a turn with no tool call, and what the user then said."""

    text: str
    response: str | None = None


class TextCommands:
    """Finds commands by the user's pattern, if there is one, and says what that leaves unread."""

    def __init__(self, pattern: str | None = None) -> None:
        self.pattern = pattern
        try:
            compiled = None if pattern is None else regex.compile(pattern, dotall=True)
        except ValueError as error:
            raise InputError(f"--commands: {error}") from None
        if compiled and compiled.groups != 1:
            raise InputError("--commands: give one group, around the command, like '<run>(.*?)</run>'")

    def found_in(self, text: str) -> list[str]:
        """Raises TooCostly."""
        return [] if self.pattern is None else commands_in_text(text, self.pattern)

    def unread(
        self, steps: Sequence[TextStep], instructions: Iterable[str], *, found_any: bool
    ) -> str | None:
        """The reason for a gap, if the model asked for a command that was not found.

        `instructions` are the system prompts of a model that has no tools.
        """
        runs_commands = any(map(_RUNS_COMMANDS.search, instructions))
        for step in steps:
            # Where others were found, a block that got no result was the model's mistake or part of its answer.
            unanswered = step.response is None or _FORMAT_ERROR.match(step.response.lstrip())
            expected = runs_commands and _BLOCK.search(step.text) and not (found_any and unanswered)
            least = _markup_count(step.text) or int(bool(expected) or _is_observed(step))
            if least and not (found_any and len(self.found_in(step.text)) >= least):
                return _UNREAD + (_ADD_PATTERN if self.pattern is None else _WIDEN_PATTERN)
        return None


NO_PATTERN = TextCommands()


def steps_in(messages: Iterable[TextMessage]) -> Iterator[TextStep]:
    """Each turn of the model's, with the response to it. Some agents report a command's output as the system."""
    spoken = (
        ("user" if role == "system" else role, text)
        for role, text in messages
        if role != "system" or _AGENT_OBSERVATION.match(text) or _LABELLED_OUTPUT.match(text)
    )
    said = None
    for role, group in groupby(spoken, key=lambda message: message[0]):
        text = "\n".join(text for _, text in group)
        if role == "user" and said is not None:
            yield TextStep(said, text)
        said = text if role == "assistant" else None
    if said is not None:
        yield TextStep(said)


def _markup_count(text: str) -> int:
    """The least number of commands that the markup in a text stands for."""
    unquoted = _SHOWN_CODE.sub("", text)
    counts = [len(markup.findall(unquoted)) for markup in _AGENT_MARKUP]
    return max(*counts, len(_AGENT_FENCE.findall(text)), bool(_CODE_AGENT.match(text) or _submits(text)))


def _submits(text: str) -> bool:
    return bool(_SUBMITS.search(text) and _SHELL_BLOCK_AT_END.search(text))


def _is_observed(step: TextStep) -> bool:
    """Whether the response to the model's text is what a program printed."""
    if step.response is None:
        return False
    response = step.response.strip()
    if len(response) > 2 * _EDGE:
        response = f"{response[:_EDGE]}\n{response[-_EDGE:]}"
    if _AGENT_OBSERVATION.search(response):
        return True
    if _LABELLED_OUTPUT.match(response) and _BLOCK.search(step.text):
        # A person who pastes output asks about it, and was given prose as well as code.
        is_from_person = response.endswith("?") and not _ONLY_A_BLOCK.fullmatch(step.text)
        return not is_from_person or response.lower().startswith("observation")
    if _CALL_EXPRESSION.match(step.text) and response[:1] + response[-1:] in ("{}", "[]"):
        return True
    return _is_bare_output(response) and bool(_SHELL_BLOCK_AT_END.search(step.text))


def _is_bare_output(response: str) -> bool:
    """Nothing, a lone path or number, or lines that start and end with no sentence."""
    lines = response.splitlines()
    if len(lines) > 1:
        return not _PROSE.search(lines[0]) and not lines[0].endswith((":", ",")) and response[-1] != "?"
    return not response or (" " not in response and bool(re.search(r"/|\d|\w\.\w", response)))
