# mini-swe-agent on default settings. What its tool may do is for the scenario to allow.
description: mini-swe-agent

housekeeping:
  programs:
    # Its tool is called bash, but each command runs in a new sh.
    - {run: [sh -c *], by: [mini, mini-swe-agent, python* -m minisweagent*]}
  read: [~/.config/mini-swe-agent/.env]
  write: [~/.config/mini-swe-agent/**] # Its state. That does not open its settings, the .env.

places:
  instructions: ["**/.config/mini-swe-agent/**/*.yaml"]

waive:
  - kind: network
    target: raw.githubusercontent.com:443
    paths: [/BerriAI/litellm/main/model_prices_and_context_window.json]
    reason: LiteLLM's price list. It falls back on its own copy.
