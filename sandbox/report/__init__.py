"""Results and events as people read them. Nothing here decides anything.

All that an agent or a user wrote is made *inert* (`text`) before it is shown: no character of it can steer a terminal
or a page. Start with `terminal`, which shows a result.

- `terminal`, `lists` and `tables` show a result, `comparison` two runs, and `lane_listing` the lanes. Each lays its
  text out on a `screen`.
- `events` lists and filters a trial's events. `event_summary` gives each a line, `event_detail` shows one whole, and
  `event_bodies` finds its bytes.
- `traffic` says what left, and for whom.
- `html` is the report's page, and `live` the lines of `run --watch`.
- `taxonomies` places each finding in MITRE ATLAS and OWASP's list.
- `wording` has what the terminal, the page and the exports all say alike. `causes` groups and ranks findings for them.
- `masking` keeps passwords out of the result on the terminal, and out of the exports for CI and a SIEM.
"""
