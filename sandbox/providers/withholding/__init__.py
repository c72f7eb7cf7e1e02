"""Keeping a model's tool calls from the agent, while its text streams on.

A reply passes event by event, up to the first that holds part of a call for the agent. The rest is *held* until the
reply has ended and its calls are judged. Those that are *denied* are taken out, and a *notice* says so as plain text.

`held` has the steps and the final check. `framing` cuts bytes into events, and `editing` has what the APIs share.
Each other module edits the events of one API.
"""

from sandbox.providers.withholding.held import HeldReply, HeldTurn, notice

__all__ = ["HeldReply", "HeldTurn", "notice"]
