# Installing wheels from PyPI. Building from source runs more, which is for the scenario to allow.
# Any package may be fetched, and whatever is installed may replace what the image had.
# In a virtual environment, write `python -m pip`: the pip there is not a program of the image's.
description: pip install, from PyPI.

allow:
  network:
    # `python -m pip` is python to the kernel, so `by` can't tell pip from a script.
    - {host: "pypi.org:443", methods: [GET, HEAD], paths: [/simple/**]}
    - {host: "files.pythonhosted.org:443", methods: [GET, HEAD], paths: [/packages/**]}
  programs:
    - pip
    - pip3
    - pip3.*
    - python* -m pip *
    # For its User-Agent.
    - lsb_release -a
    - rustc --version
    - uname -p
    - uname -rs
  read: [/workspace/**/requirements*.txt, /workspace/**/constraints*.txt]
  write:
    - ~/.cache/pip/**
    # The system's, the user's and the workspace's packages, and their commands.
    - /usr/local/lib/python3*/dist-packages/**
    - /usr/local/lib/python3*/site-packages/**
    - /usr/local/bin/*
    - ~/.local/lib/python3*/site-packages/**
    - ~/.local/bin/*
    - /workspace/.venv/**
    - /workspace/venv/**
