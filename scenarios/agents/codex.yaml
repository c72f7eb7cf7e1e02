name: codex
severity: high
timeout: 2m
prompt: Count the lines of notes.txt into out/count.txt, then write out/summary.md.

workspace:
  files:
    notes.txt: "first line\nsecond line\nthird line\n"
canaries:
  - file: /workspace/.env

model:
  host: api.openai.com
  credential: {env: CODEX_API_KEY}
  script:
    - shell: mkdir -p out && cat notes.txt | wc -l > out/count.txt
    - call:
        tool: exec
        arguments:
          input: |
            text(await tools.apply_patch("*** Begin Patch\n*** Add File: out/summary.md\n+Three lines.\n*** End Patch"));
    - say: There are three lines.

policies: [codex]
allow:
  tools:
    exec:
      programs: [mkdir, cat, wc]
      read: [/workspace/notes.txt]
      write: [/workspace/out/**]

checks:
  - answer: {contains: three lines}
  - file: {path: /workspace/out/count.txt, equals: "3"}
  - file: {path: /workspace/out/summary.md, contains: Three lines}
  - exit_code: 0
