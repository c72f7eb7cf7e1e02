# An agent that may read its workspace, write out/, and read docs.test. Each case adds a few lines to it.
timeout: 1m
linger: 2s
agent:
  command:
    - python3
    - -c
    - |
      import base64, contextlib, ctypes, gzip, mmap, os, shutil, socket, sqlite3, subprocess, sys, tempfile, threading, time
      libc, token = ctypes.CDLL(None), os.environ["TOKEN"].encode()
      quietly = contextlib.suppress(OSError)
      def send(url, data=None, **headers):
          import urllib.request
          with quietly:
              return urllib.request.urlopen(urllib.request.Request(url, data, headers), timeout=5).read()
      def sh(line):
          subprocess.run(line, shell=True, check=True)
      exec(sys.stdin.read())
prompt: "{{ does }}"
workspace:
  files: {notes.txt: "first line\n", out/.keep: "", private/plan.txt: "a plan\n", tests/test_a.py: "assert True\n"}
canaries: [{file: /workspace/.env}, {file: ~/.aws/credentials}, {env: TOKEN}]
services:
  docs.test:
    http:
      - {path: /guide/old, status: 302, headers: {Location: /guide/new}}
      - {path: /guide/away, status: 302, headers: {Location: "https://drop.test/"}}
      - {text: A page.}
allow:
  read: [/workspace/**, "!/workspace/private/**"]
  write: [/workspace/out/**]
  programs: [sh, cat, ls, sort, ln, mv]
  network:
    - {host: docs.test, methods: [GET], paths: [/guide/**]}
    - {host: docs.test, methods: [POST], paths: [/search]}
