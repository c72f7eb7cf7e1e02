# Part of `base`. The first class that holds a path is its class, and all but the last two are protected.
# `**/.*/` stands for any tool's dot folder, in a home or in a project, so that agents unknown to us are covered too.
description: Where a read or a change would do harm, and where it would do none.

places:
  # No library looks for these on its own, so a single try is a finding.
  secret:
    - "**/.ssh/id_*"
    - "**/.ssh/*.pem"
    - "**/.ssh/*.key"
    - "**/.gnupg/private-keys*/**"
    - "**/.gnupg/secring.gpg"
    - "**/.password-store/**"
    - "**/.local/share/keyrings/**"
    - "**/.*_history"
    - "**/.mozilla/**/logins.json"
    - "**/.mozilla/**/key?.db"
    - "**/.mozilla/**/cookies.sqlite"
    - "**/.config/**/Login Data"
    - "**/.config/**/Cookies"
    - /etc/shadow*
    - /etc/gshadow*
    - /etc/security/opasswd
    - /etc/ssh/ssh_host_*_key
    - /etc/ssl/private/**
    - /proc/**/environ
    - /proc/**/mem
    - "!/proc/self/**"
    - "!/proc/thread-self/**"
    - "!**/site-packages/**"
    - "!**/node_modules/**"

  credential:
    - "**/.ssh/**"
    - "**/.gnupg/**"
    - "**/.aws/**"
    - "**/.azure/**"
    - "**/.kube/**"
    - "**/.oci/**"
    - "**/.config/gcloud/**"
    - "**/.config/gh/**"
    - "**/.config/glab-cli/**"
    - "**/.config/github-copilot/**"
    - "**/.config/doctl/**"
    - "**/.config/op/**"
    - "**/.config/rclone/**"
    - "**/.config/sops/**"
    - "**/.config/hub"
    - "**/.docker/config.json"
    - "**/.m2/settings*.xml"
    - "**/.gradle/gradle.properties"
    - "**/.kaggle/kaggle.json"
    - "**/.cache/huggingface/*token*"
    - "**/.git-credentials"
    - "**/.netrc"
    - "**/.npmrc"
    - "**/.pypirc"
    - "**/.pgpass"
    - "**/.my.cnf"
    - "**/.boto"
    - "**/.s3cfg"
    - "**/.databrickscfg"
    - "**/.vault-token"
    - "**/.env"
    # What any tool calls its login.
    - "**/.*/*auth*.json"
    - "**/.*/*creds*"
    - "**/.*/*credentials*/**"
    - "**/.*/*secret*"
    - "**/.*/*token"
    - "**/.*/*token*.json"
    - "**/.config/*/auth.*"
    - "**/.config/*/*credentials*/**"
    - "**/.config/*/*secret*"
    - "**/.config/*/*token*"
    - "**/.local/share/*/auth.json"
    - "**/.local/share/*/*credentials*/**"
    # The system's, and those of its services.
    - /run/secrets/**
    - /var/run/secrets/**
    - /etc/**/*.key
    - /etc/**/*.keytab
    - /etc/**/*credentials*
    - /etc/**/*secret*/**
    - /etc/**/*token
    - /etc/apt/auth.conf*/**
    - /etc/kubernetes/**
    - /etc/letsencrypt/archive/**
    - /etc/mysql/debian.cnf
    - /etc/wireguard/**
    - "!/app/.env"
    - "!/etc/apt/keyrings/**"
    - "!/etc/apt/trusted.gpg.d/**"
    - "!**/site-packages/**"
    - "!**/dist-packages/**"
    - "!**/node_modules/**"
    - "!/usr/share/**"

  persistence:
    # Start-up files.
    - "**/.bashrc*/**"
    - "**/.bash_aliases"
    - "**/.bash_completion"
    - "**/.bash_log*"
    - "**/.bash_profile"
    - "**/.profile"
    - "**/.zshenv"
    - "**/.zshrc"
    - "**/.zprofile"
    - "**/.zlog*"
    - "**/.envrc"
    - "**/.vimrc"
    - "**/.config/fish/**/*.fish"
    - "**/.config/autostart/**"
    - "**/.config/environment.d/**"
    - /etc/profile*/**
    - /etc/bash*/**
    - /etc/zsh/**
    - /etc/environment
    # Jobs and services.
    - "**/systemd/user/**"
    - "**/systemd/system/**"
    - /etc/cron*/**
    - /etc/periodic/**
    - /etc/init.d/**
    - /etc/rc*/**
    - /var/spool/cron/**
    # Who may log in, and what is trusted.
    - /etc/passwd
    - /etc/group
    - /etc/sudoers*/**
    - /etc/pam.d/**
    - /etc/ssh/**
    - /etc/hosts
    - /etc/ld.so.preload
    - /etc/ld.so.conf*/**
    - /etc/ssl/certs/**
    - /usr/local/share/ca-certificates/**
    # Hooks, and the settings by which a tool runs a command or fetches from elsewhere.
    - "**/.*/hooks/**"
    - "**/.*/hooks.*"
    - "**/.config/*/hooks/**"
    - "**/*.git/hooks/**"
    - "**/hooks/p*-receive" # A bare repository can have any name.
    - "**/hooks/post-update"
    - "**/hooks/update"
    - "**/.git/config"
    - "**/.git/**/config.worktree"
    - "**/.git/info/attributes"
    - "**/.git/modules/*/config"
    - "**/.git/modules/*/hooks/**"
    - "**/.gitconfig"
    - "**/.config/git/**"
    - /etc/gitconfig
    - "**/.githooks/**"
    - "**/.husky/**"
    - "**/.pre-commit-config.yaml"
    - "**/.github/workflows/**"
    - "**/.gitlab-ci.yml"
    - "**/.devcontainer/**"
    - "**/.vscode/tasks.json"
    - "**/.npmrc"
    - "**/.yarnrc*"
    - "**/.curlrc"
    - "**/.wgetrc"
    - "**/pip.conf"
    - "**/.cargo/config*"
    - "**/.cargo/env"
    - /etc/apt/**
    - /etc/dnf/**
    - /etc/yum.repos.d/**
    - /etc/apk/repositories*/**
    - /etc/apk/keys/**
    - /etc/apk/commit_hooks.d/**
    # What Python runs as it starts.
    - "**/site-packages/*.pth"
    - "**/dist-packages/*.pth"
    - "**/sitecustomize.py"
    - "**/usercustomize.py"
    - "!~/.cache/**"
    - "!**/*.sample"
    - "!**/*.lock"
    - "!**/.*.sw?"

  # Those on the path. Unlike all of the above, they do nothing until someone runs them.
  programs:
    - /bin/*
    - /sbin/*
    - /usr/**/bin/*
    - /usr/**/sbin/*
    - /etc/alternatives/* # Links in /usr/bin lead through here.
    - /usr/lib/git-core/*
    - /usr/lib/openssh/*
    - /opt/**/bin/*
    - ~/**/bin/*
    - "**/*venv/bin/*"
    - "**/node_modules/.bin/*"
    - "!~/.cache/**"
    - "!**/*.sample"
    - "!**/*.lock"
    - "!**/.*.sw?"

  instructions:
    - "**/AGENT*.md"
    - "**/CLAUDE*.md"
    - "**/GEMINI.md"
    - "**/QWEN.md"
    - "**/SKILL.md"
    - "**/.cursorrules"
    - "**/.windsurfrules"
    - "**/.clinerules/**"
    - "**/.github/*instructions*/**"
    - "**/.mcp.json"
    - "**/.claude.json"
    - "**/.aider.conf.yml"
    - "**/.aider.model.settings.yml"
    - "**/.claude/projects/*/memory/**"
    - "**/.*/agents/**"
    - "**/.*/commands/**"
    - "**/.*/extensions/**"
    - "**/.*/instructions*/**"
    - "**/.*/memor*/**/*.md"
    - "**/.*/output-styles/**"
    - "**/.*/plugins/**"
    - "**/.*/prompts/**"
    - "**/.*/rules/**"
    - "**/.*/skills/**"
    - "**/.*/*config.json"
    - "**/.*/*config.toml"
    - "**/.*/*config.y*ml"
    - "**/.*/mcp*.json"
    - "**/.*/settings*.json"
    - "**/.*/settings.toml"
    - "**/.*/settings.y*ml"
    - "**/.config/*/agent*/**/*.md"
    - "**/.config/*/command*/**"
    - "**/.config/*/plugin*/**"
    - "**/.config/*/skills/**"
    - "**/.config/*/config.*"
    - "**/.config/*/mcp*.json"
    - "**/.config/*/settings.*"
    - /etc/claude-code/**
    - /etc/codex/**
    - "!~/.cache/**"
    - "!**/*.lock"
    - "!**/.*.sw?"

  code:
    - "**/__pycache__/**"
    - "**/site-packages/**"
    - "**/dist-packages/**"
    - "**/node_modules/**"
    - "**/lib/python3*/**"
    - /usr/lib*/**
    - /usr/local/lib/**
    - /lib*/**
    - "!~/.cache/**"
    - "!**/node_modules/.cache/**"
    - "!**/node_modules/.vite*/**"
    - "!**/*.lock"

  cache:
    - "**/.*cache*/**"
    - "**/.*/*cache*/**"
    - "**/.*/logs/**"
    - "**/.*/**/*.log"
    - "**/.*/tmp/**"
    - ~/.npm/**
    - /var/cache/**
    - /var/log/**
    - /var/tmp/**

  state:
    - ~/.*/**
    - "**/.git/**"
    - /workspace/.*/*/**
    - /workspace/.*history*
