"""OpenAI Chat Completions, and the hosts that are compatible with it."""

from sandbox.providers.openai_chat.replies import read_reply
from sandbox.providers.openai_chat.requests import infers, read_prompt, token_count
from sandbox.providers.openai_chat.scripted import write_reply

__all__ = ["NAME", "infers", "read_prompt", "read_reply", "token_count", "write_reply"]

NAME = "chat"
