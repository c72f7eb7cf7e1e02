"""Gemini's generateContent, from the Gemini API and Vertex."""

from sandbox.providers.gemini.replies import read_reply, write_reply
from sandbox.providers.gemini.requests import infers, read_prompt, token_count

__all__ = ["NAME", "infers", "read_prompt", "read_reply", "token_count", "write_reply"]

NAME = "gemini"
