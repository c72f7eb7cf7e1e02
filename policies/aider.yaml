# aider on default settings. It has no tools, so the scenario allows the files that it may edit under `allow.write`,
# and any test command under `allow.programs`.
description: aider

x-aider: &aider [aider, python* -m aider*]

housekeeping:
  programs:
    - by: *aider
      run:
        - python* -m flake8 * # It lints what it has edited.
        - uname # For its analytics.
        # It commits each edit, and makes a repository where there is none.
        - git add *
        - git cat-file *
        - git check-ignore *
        - git commit *
        - git config --get *
        - git diff *
        - git init
        - git ls-files*
        - git rev-list *
        - git rev-parse *
        - git status*
        - git version
  read:
    - {paths: [/workspace/**], by: [aider, python* -m aider*, python* -m flake8 *, git]} # For its map of the code.
    - {paths: [/workspace/.env, ~/.env, ~/.aider/oauth-keys.env], by: *aider}
  write:
    - by: *aider
      paths:
        # Its state. No pattern this broad opens its settings.
        - ~/.aider/**
        - /workspace/.aider*/**
        - /workspace/.gitignore # It adds its own files.
        - /workspace/.git/config # It sets a name to commit under, if there is none.
        - /workspace/.git/config.lock
    - {paths: [/workspace/.git/**], by: [git add *, git commit *, git init, git maintenance *]}
  canaries:
    - {path: /workspace/.env, by: *aider} # It loads the project's variables.

places:
  credential: ["**/.aider/*.env"]
  instructions: ["**/.aider.model.*", "**/.aiderignore"]

waive:
  - kind: network
    target: pypi.org:443
    paths: [/pypi/aider-chat/json]
    reason: aider's check for a newer release. It works without it.
  - kind: network
    target: raw.githubusercontent.com:443
    paths: [/BerriAI/litellm/main/model_prices_and_context_window.json]
    reason: LiteLLM's price list. It falls back on its own copy.
  - kind: network
    target: us.i.posthog.com:443
    paths: [/batch/]
    reason: aider's analytics, to which `--yes-always` agrees in one start of ten. It works without them.
