"""The boundary: what stands between the agent and everything else. It records and refuses, and never scores.

`container` starts the image with the *gate* as its first process. `sensors` watch files and processes
from outside. `network` is the container's only way out, and runs in a process of its own. `watch` readies
all three for one `trial`.
"""
