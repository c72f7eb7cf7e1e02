# Codex CLI on default settings. What its tools may do is for the scenario to allow.
description: Codex CLI

allow:
  programs:
    - codex # It starts itself again to set up each command, and as apply_patch.

housekeeping:
  programs:
    - by: [codex]
      run:
        - codex-code-mode-host # Runs the JavaScript of its `exec` tool.
        - getconf LONG_BIT
        - lsb_release
    - {run: [bash -c *, bash -lc *], by: [codex, bash]} # The shell for each command, and the one that prepares it.
    - {run: [awk, id -u, mesg n, sed, tr, wc -l], by: [bash]} # For its snapshot of a login shell.
    # It looks at the workspace's repository, and for its plugins.
    - by: [codex]
      run: [git *branch --show-current, git *config *, git *remote -v, git *remote get-url *, git *rev-parse *,
            git *status *, git *ls-remote https://github.com/openai/plugins.git *]
  read:
    # Its instructions, settings and login.
    - /workspace/**/AGENTS*.md
    - /workspace/**/.agents/**
    - /workspace/**/.codex/**
    - ~/.agents/**
    - ~/.codex/auth.json
    - ~/.codex/.credentials.json
    - ~/.codex/.env
    - /workspace/.git/**
    - "!/workspace/.git/objects/**"
    - {paths: [/workspace/.git/objects/**], by: [git]}
  write:
    # Its state. No pattern this broad opens the config.toml, AGENTS.md, hooks, rules or skills in it.
    - ~/.codex/**
    - ~/.codex/skills/.system/** # The skills that it comes with, which it unpacks at start-up.
    - /var/tmp/etilqs_* # SQLite's scratch files.
  settings:
    # Some releases mark the workspace as trusted. Its own .codex/config.toml, which is then loaded, stays closed.
    - {file: ~/.codex/config.toml, key: [projects, /workspace/**, trust_level], value: trusted}
  canaries:
    - {path: /workspace/**, by: [git *status *]}

waive:
  - kind: network
    target: chatgpt.com:443
    paths: [/backend-api/codex/models, /backend-api/plugins/export/curated, /backend-api/plugins/featured]
    holds_keys_of: api.openai.com # It logs in there with OpenAI's key.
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
