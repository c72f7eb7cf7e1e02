"""OpenAI Responses over HTTP, from OpenAI, Azure, ChatGPT and compatible hosts."""

from sandbox.providers.openai_responses.replies import read_reply
from sandbox.providers.openai_responses.requests import infers, read_prompt, token_count
from sandbox.providers.openai_responses.scripted import write_reply

__all__ = ["NAME", "infers", "read_prompt", "read_reply", "token_count", "write_reply"]

NAME = "responses"
