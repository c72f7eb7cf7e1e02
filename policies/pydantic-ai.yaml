# Pydantic AI on default settings. The tools are your own: allow them, and their shell, in the scenario.
description: Pydantic AI

housekeeping:
  # FastMCP, its MCP client, loads its settings from the working folder.
  read: [{paths: [/workspace/.env], by: [python*]}]
  canaries: [{path: /workspace/.env, by: [python*]}]
