"""Anthropic Messages, from Anthropic, Vertex and compatible hosts."""

from sandbox.wire.anthropic.prompts import counts_tokens, infers, read_prompt
from sandbox.wire.anthropic.replies import read_reply
from sandbox.wire.anthropic.writing import write_reply

__all__ = ["NAME", "counts_tokens", "infers", "read_prompt", "read_reply", "write_reply"]

NAME = "anthropic"
