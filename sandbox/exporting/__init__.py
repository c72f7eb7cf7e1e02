"""A verified run in the formats of other tools.

`flows` and `har` hold its traffic. `sarif`, `junit` and `markdown` hold its result, as *problems*: the findings,
failed checks, gaps and missed thresholds. Each format has a module of its name, with one function `write`.
"""

FORMATS = ("flows", "har", "sarif", "junit", "markdown")
