"""The report: one HTML file that needs nothing else.

The page is a fixed shell. All that comes from a run is JSON, which the script shows only as text. The *overview*
and the *traffic* are read at once. Each trial's *detail*, with its *picture*, is compressed, and read when that trial
is opened. Start with `page`, which puts them together, and with main.js.
"""
