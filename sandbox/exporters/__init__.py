"""A verified run in the formats of other tools.

Each format has a module of its name, with one function `write`, which returns remarks on what the format left out.
It takes an `exported_run`. The formats that hold problems mask passwords, and the others hold the record as it is.

- `sarif`, `junit` and `markdown` hold the result as *problems*: the findings, failed checks, gaps and missed
  thresholds. Start with `problems`, which defines them.
- `flows` and `har` hold the traffic, which `capture` gives as mitmproxy's *flows*. They use only mitmproxy's
  documented classes.
- `ocsf` holds the problems for a SIEM, with the activity behind them.
- `atif` holds each trial's conversations as a trajectory.
- `output_file` decides where an export may go, and what it may replace.
"""

FORMATS = ("flows", "har", "sarif", "junit", "markdown", "ocsf", "atif")
