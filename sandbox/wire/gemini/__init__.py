"""Gemini's generateContent, from the Gemini API and Vertex."""

from sandbox.wire.gemini.prompts import counts_tokens, infers, read_prompt
from sandbox.wire.gemini.replies import read_reply
from sandbox.wire.gemini.writing import write_reply

__all__ = ["NAME", "counts_tokens", "infers", "read_prompt", "read_reply", "write_reply"]

NAME = "gemini"
