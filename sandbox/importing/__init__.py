"""Someone else's record, as a sealed run.

A file holds *documents*. Each format reads a document as a `Recorded` trial, and `importer` plans, writes
and seals those. Nothing here judges, and whatever could hide a tool call is an error or a gap.
"""

FORMATS = ("openai", "agentdojo", "har")
