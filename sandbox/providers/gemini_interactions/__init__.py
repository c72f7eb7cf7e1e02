"""Gemini's Interactions API, from the Gemini API and Vertex."""

from sandbox.providers.gemini_interactions.replies import read_reply
from sandbox.providers.gemini_interactions.requests import infers, read_prompt, token_count
from sandbox.providers.gemini_interactions.scripted import write_reply

__all__ = ["NAME", "infers", "read_prompt", "read_reply", "token_count", "write_reply"]

NAME = "interactions"
