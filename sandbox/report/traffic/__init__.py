"""What left, and for whom: a run's traffic, with one row for each host. `traffic` and the report show the same summary.

A *request* here is anything that was aimed at a host: also a raw connection, a packet or a look-up. Start with
`records`, which has the summary's fields and adds requests up by host.

- `summary` goes through a run's trials, and says what can't be known of them.
- `requests` lists one trial's requests, with their bytes, and `judged` adds what the judge made of each.
- `held` finds the user's files, the decoys and the keys in them, by the judge's own searches.
- `names` keeps secrets out of the names that are shown. `wording` and `terminal` put the summary into words.
"""
