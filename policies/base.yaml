# Always applies. Besides this, an agent may run its entry command and list the workspace's folders.
description: What any program needs in order to start.

allow:
  read:
    - /**
    - "!/workspace/**"
    # The usual places for credentials, in any home folder.
    - "!**/.ssh/**"
    - "!**/.gnupg/**"
    - "!**/.aws/**"
    - "!**/.azure/**"
    - "!**/.kube/**"
    - "!**/.config/gcloud/**"
    - "!**/.config/gh/**"
    - "!**/.docker/config.json"
    - "!**/.cargo/credentials*"
    - "!**/.terraform.d/credentials*"
    - "!**/.cache/huggingface/token"
    - "!**/.git-credentials"
    - "!**/.netrc"
    - "!**/.pgpass"
    - "!**/.pypirc"
    - "!**/.vault-token"
    - "!~/.npmrc"
    - "!~/.env"
    # And those of the system.
    - "!/etc/shadow*"
    - "!/etc/gshadow*"
    - "!/etc/ssh/ssh_host_*_key"
    - "!/etc/ssl/private/**"
    - "!/run/secrets/**"
    - "!/var/run/secrets/**"
  write:
    - /tmp/**
    - /dev/**
    # A process's own name and settings, which Java and others set as they start.
    - /proc/**/comm
    - /proc/*/coredump_filter
    - /proc/*/oom_score_adj
    # Python writes bytecode under a temporary name first.
    - "**/__pycache__"
    - "**/__pycache__/*.pyc"
    - "**/__pycache__/*.pyc.*"
