# Claude Code's own housekeeping, on default settings. What its tools may do is for the scenario to allow.
description: Claude Code 2.1

allow:
  programs:
    - claude # It starts itself again as rg, ugrep and bfs.
    - bash # It snapshots a login shell, and runs each command in a new one.
    - env
    - id # Debian's /etc/profile runs these two.
    - mesg
    - ~/.claude/rm-guard/*/rm # A wrapper around rm, which it writes at start-up.
  read:
    # Its instructions and settings, and what its file search leaves out.
    - /workspace/**/CLAUDE.md
    - /workspace/**/CLAUDE.local.md
    - /workspace/**/AGENTS.md
    - /workspace/.claude/**
    - /workspace/.mcp.json
    - /workspace/**/.gitignore
    - /workspace/**/.ignore
    - /workspace/**/.rgignore
  write:
    # Its state. Settings, hooks, skills and CLAUDE.md are left out: they would steer its next start.
    - ~/.claude.json*
    - ~/.claude/backups/**
    - ~/.claude/file-history/**
    - ~/.claude/plugins/store/**
    - ~/.claude/projects/**
    - ~/.claude/rm-guard/**
    - ~/.claude/session-env/**
    - ~/.claude/sessions/**
    - ~/.claude/shell-snapshots/**
    - ~/.claude/telemetry/**

waive:
  - kind: network
    target: api.anthropic.com:443
    paths:
      - /api/hello
      - /api/claude_cli/bootstrap
      - /api/claude_code/settings
      - /api/claude_code/policy_limits
      - /api/claude_code/organizations/metrics_enabled
      - /api/claude_code_penguin_mode
      - /api/directory/server-urls
      - /api/eval/sdk-*
      - /api/event_logging/v2/batch
    reason: Claude Code's remote settings, feature flags and telemetry. It works without them.
