"""Writing a run's evidence, and reading it back. `sandbox.verifier` has the formats of the seal, and checks them.

A *run* is a folder. Each *trial* in it has a log of *events*, and *blobs* for bodies and file contents.

Read `events.py` first, which defines each kind of event. `writer` makes a run, through `output_folders`, `event_log`
and `blobs`, and seals it with one of the `keys`. `patches` stores only what is new in a request. `reader` reads a run.
`attesting` makes what observers and reviewers sign, `archives` unpacks a run that was sent, and `search` looks
for strings in one.
"""
