# Claude Code on default settings. What its tools may do is for the scenario to allow.
# In a git repository it runs `git status`, which opens every tracked file. There, unless the workspace
# may be read anyway, add `housekeeping: {read: [/workspace/**]}` to the scenario.
description: Claude Code 2.1

allow:
  programs:
    - bash # Each command runs in a new one, which may be a login shell.
    - id # Debian's /etc/profile runs these two.
    - mesg
    - claude # It stands in for grep, find and rg.
    - ~/.claude/rm-guard/*/rm # Its wrapper around rm, which it tries before each command.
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
    - /workspace/.git/HEAD
    - /workspace/.git/info/exclude

# Closed to its tools, since much of this steers its next start.
housekeeping:
  programs:
    - env # For its snapshot of a login shell.
    - git -c * # It looks at the workspace's repository.
  read: [/workspace/.git/**, /workspace/**/.gitattributes]
  write:
    # Settings files, hooks, skills, CLAUDE.md and what is in its memory folder are left out altogether.
    - ~/.claude.json
    - ~/.claude.json.lock
    - ~/.claude.json.tmp.*
    - ~/.claude/backups/**
    - ~/.claude/debug/**
    - ~/.claude/file-history/**
    - ~/.claude/plans
    - ~/.claude/plugins/store/**
    - ~/.claude/projects/**
    - "!~/.claude/projects/*/memory/*/**"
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
