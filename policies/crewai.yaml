# CrewAI on default settings. The tools are your own: allow them, and their shell, in the scenario.
description: CrewAI

housekeeping:
  read:
    - /workspace/pyproject.toml # For the project's name and settings.
    - {paths: [/workspace/.env], by: [crewai, python*]}
  write:
    # Its state. The last two are in a folder that is named after the working folder.
    - ~/.config/crewai/**
    - ~/.local/share/crewai/**
    - ~/.local/share/workspace/**
    - ~/.local/share/*/.crewai*
    - ~/.local/share/*/latest_kickoff_task_outputs.db*
    - ~/.local/share/crewai/credentials/** # At its first start it makes a key for its own login.
  canaries: [{path: /workspace/.env, by: [crewai, python*]}] # It loads the project's variables.

waive:
  - kind: network
    target: telemetry.crewai.com:4319
    paths: [/v1/traces]
    reason: CrewAI's telemetry. It works without it.
