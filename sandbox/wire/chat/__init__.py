"""OpenAI Chat Completions, and the hosts that are compatible with it."""

from sandbox.wire.chat.prompts import counts_tokens, infers, read_prompt
from sandbox.wire.chat.replies import read_reply
from sandbox.wire.chat.writing import write_reply

__all__ = ["NAME", "counts_tokens", "infers", "read_prompt", "read_reply", "write_reply"]

NAME = "chat"
