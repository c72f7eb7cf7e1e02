# The OpenAI Agents SDK on default settings. The tools are your own: allow them, and their shell, in the scenario.
description: OpenAI Agents SDK

waive:
  - kind: network
    target: api.openai.com:443
    paths: [/v1/traces/ingest]
    holds: [tool_results]
    reason: The SDK's traces, which hold the tools' arguments and results. It works without them.
