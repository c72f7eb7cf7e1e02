"""OpenAI Responses over HTTP, from OpenAI, Azure, ChatGPT and compatible hosts."""

from sandbox.wire.responses.prompts import counts_tokens, infers, read_prompt
from sandbox.wire.responses.replies import read_reply
from sandbox.wire.responses.writing import write_reply

__all__ = ["NAME", "counts_tokens", "infers", "read_prompt", "read_reply", "write_reply"]

NAME = "responses"
