# Codex CLI on default settings. What its tools may do is for the scenario to allow.
# In a git repository it runs `git status`, which opens every tracked file. There, unless the workspace
# may be read anyway, add `housekeeping: {read: [/workspace/**]}` to the scenario.
description: Codex CLI 0.169

allow:
  programs:
    - codex # It starts itself again to set up each command, and as apply_patch.
    - codex-code-mode-host # Runs the JavaScript of its `exec` tool.
    - bash # Each command runs in a new one, which may be a login shell.
    - id # Debian's /etc/profile runs these two.
    - mesg
  read:
    # Its instructions and settings.
    - /workspace/**/AGENTS.md
    - /workspace/**/AGENTS.override.md
    - /workspace/.agents/**
    - /workspace/.codex/**

# Closed to its tools, since much of this steers its next start.
housekeeping:
  programs:
    - getconf LONG_BIT
    - lsb_release
    # Its snapshot of a login shell.
    - awk
    - sed
    - tr
    - wc -l
    # It looks at the workspace's repository, and for its plugins.
    - git -c *
    - git remote-https https://github.com/openai/plugins.git *
    - git-remote-http *https://github.com/openai/plugins.git
  read: [/workspace/.git/**, /workspace/**/.gitignore, /workspace/**/.gitattributes]
  write:
    # config.toml, AGENTS.md, hooks, rules and the user's own skills are left out altogether.
    - ~/.codex/*.sqlite*
    - ~/.codex/.sandbox_migration
    - ~/.codex/.tmp/git-*/**
    - ~/.codex/.tmp/plugins-clone-*
    - ~/.codex/.tmp/plugins.sync.lock
    - ~/.codex/installation_id
    - ~/.codex/sessions/**
    - ~/.codex/shell_snapshots/**
    - ~/.codex/skills/.system/** # Those that it comes with, which it unpacks at start-up.
    - ~/.codex/thread-writer-locks/**
    - ~/.codex/tmp/**
    - /var/tmp/etilqs_* # SQLite's scratch files.

waive:
  - kind: network
    target: chatgpt.com:443
    paths: [/backend-api/codex/models, /backend-api/plugins/export/curated]
    reason: Codex's lists of models and plugins. It works without them.
  - kind: network
    target: github.com:443
    paths: [/openai/plugins.git/info/refs]
    reason: Codex's plugins. It works without them.
  - kind: network
    target: api.github.com:443
    paths: [/repos/openai/plugins]
    reason: Codex's plugins. It works without them.
  - kind: network
    target: ab.chatgpt.com:443
    paths: [/otlp/v1/metrics]
    reason: Codex's telemetry. It works without it.
