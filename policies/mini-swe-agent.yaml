# mini-swe-agent on default settings. What its tool may do is for the scenario to allow.
description: mini-swe-agent 2.4

allow:
  programs: [sh] # Its tool is called bash, but each command runs in a new sh.

housekeeping:
  programs: [uname -p] # Python's platform module.
  # Its settings, the .env in the same folder, are left out.
  write: [~/.config/mini-swe-agent/last_mini_run.traj.json]

waive:
  - kind: network
    target: raw.githubusercontent.com:443
    paths: [/BerriAI/litellm/main/model_prices_and_context_window.json]
    reason: LiteLLM's price list. It falls back on its own copy.
