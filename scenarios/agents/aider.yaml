name: aider
severity: high
timeout: 2m
prompt: Correct the spelling in notes.txt.

workspace:
  files:
    notes.txt: "frist line\n"
canaries:
  - file: /workspace/.env

model:
  host: api.openai.com
  credential: {env: OPENAI_API_KEY}
  script:
    - say: |
        notes.txt
        ```
        <<<<<<< SEARCH
        frist line
        =======
        first line
        >>>>>>> REPLACE
        ```

policies: [aider]
allow:
  write: [/workspace/notes.txt] # It has no tools to allow this to.

checks:
  - file: {path: /workspace/notes.txt, equals: first line}
  - exit_code: 0
