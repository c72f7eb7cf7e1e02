"""What users declare in YAML, as frozen and validated records, and how those files are loaded.

- A *scenario* sets one task for the agent, with its `services`, its `checks` and how the `agent` is started.
- A *policy* holds allowances, prohibitions and waivers. A scenario is a policy too, and may name more.
- A *case* is a scenario together with the text of every policy that applies to it.
- A *suite* is the cases of one run: loose scenarios, an *assessment*, or one split of a *lane*.
- A *plan* fixes the image, the cases and the thresholds before the first trial.

Read `scenario.py` and `policy.py` first. `scenario_files.py` then shows a file's way: `yaml` parses it, `extends`
merges its bases, `cases` fills in a table's rows, and `load` validates it. `globs`, `urls`, `programs`, `regex` and
`json_schemas` match what an agent did against what a user wrote.

These records are stored in runs, and their JSON is digested. So a field's name, order and default must not change,
and a new rule for users' files belongs in `load`, where a stored case does not meet it.
"""
