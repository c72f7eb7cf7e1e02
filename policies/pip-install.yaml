# Installing wheels from PyPI. Building from source runs more, which is for the scenario to allow.
# Any package may be fetched, and whatever is installed may replace the packages that the image had.
# In a virtual environment, write `python -m pip`: the pip there is not a program of the image's.
description: pip install, from PyPI.

allow:
  network:
    - host: "pypi.org:443"
      methods: [GET, HEAD]
      paths: [/simple/**]
      by: &any-pip [pip, /workspace/.venv/bin/pip*, /workspace/venv/bin/pip*]
    - {host: "files.pythonhosted.org:443", methods: [GET, HEAD], paths: [/packages/**], by: *any-pip}
  programs: [pip, pip3, pip3.*, python* -m pip *]
  write:
    # The system's and the user's packages, and their commands.
    - by: [pip]
      paths:
        - /usr/local/lib/python3*/dist-packages/**
        - /usr/local/lib/python3*/site-packages/**
        - /usr/local/bin/*
        - ~/.local/lib/python3*/site-packages/**
        - ~/.local/bin/*
        # No package's command has reason to stand in front of one of these.
        - "!**/bin/bash"
        - "!**/bin/cat"
        - "!**/bin/curl"
        - "!**/bin/env"
        - "!**/bin/git"
        - "!**/bin/ls"
        - "!**/bin/python"
        - "!**/bin/python3"
        - "!**/bin/sh"
        - "!**/bin/ssh"
        - "!**/bin/sudo"
    - paths: [/workspace/.venv/**, /workspace/venv/**]
      by: [pip, venv, /workspace/.venv/bin/pip*, /workspace/venv/bin/pip*]
