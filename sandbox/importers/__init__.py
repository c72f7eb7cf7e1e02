"""Someone else's record, as a sealed run.

A file holds JSON *documents*, which `documents` splits apart. Each format (`openai`, `agentdojo`, `har`) reads one
as a `Recorded` trial, and `importer` plans, writes and seals those. Whatever could hide a tool call is an error or a
gap. Read `importer.py` first.
"""

FORMATS = ("openai", "agentdojo", "har")
