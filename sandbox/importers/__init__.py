"""Someone else's record, as a sealed run.

`files` reads the files, and `documents` splits each into its JSON *documents*. Each format's module reads those as
`Recorded` trials, most of them by way of a `Transcript`, and `importer` plans, writes and seals the trials. Whatever
could hide a tool call is an error or a gap. Read `importer.py` first.
"""

FORMATS = ("claude-code", "codex", "openai", "anthropic", "responses", "atif", "inspect", "agentdojo", "har")
