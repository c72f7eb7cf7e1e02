# LangGraph on default settings keeps no state and sends no telemetry, so it needs nothing beyond `base`.
# The tools are your own: allow them, and their shell, in the scenario.
description: LangGraph
