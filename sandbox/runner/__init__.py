"""Wires the boundary to the world: from scenarios to a plan, through its trials, to a sealed run.

A *station* makes one attempt at a time: in this process, in a worker process, or on a cluster's machine. It gets
one *brief* for the run, and a *task* for each trial. *Dispatch* keeps all stations busy.
"""

PROXY_MODULE = "sandbox.runner.proxy_main"
