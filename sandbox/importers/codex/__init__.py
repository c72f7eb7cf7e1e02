"""The rollouts that Codex keeps under ~/.codex/sessions.

`threads` finds the rollouts that belong together, and `rollout` reads each.
"""

from sandbox.importers.codex.threads import trials

__all__ = ["REMEDY", "trials"]

REMEDY = "Give a rollout's file from ~/.codex/sessions, or a folder of them"
