"""Wires the boundary to the world: from scenarios to a plan, through its trials, to a sealed run."""

PROXY_MODULE = "sandbox.runner.proxy_main"
