"""The sessions that Claude Code keeps under ~/.claude/projects, or prints as stream-json.

`sessions` finds the lines that belong to each session, its subagents' too, and `lines` reads them.
"""

from sandbox.importers.claude_code.sessions import trials

__all__ = ["REMEDY", "trials"]

REMEDY = "Give a session's file from ~/.claude/projects, or a folder of them"
