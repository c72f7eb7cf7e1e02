"""`run --watch`: what a trial's log shows so far, as lines. Nothing here has a clock, or touches the trial.

The judge itself is run again and again on the growing log, so the marks are its own. Read `feed.py` first.

    growing_log.py  reads a log that is still being written, as a trial that the judge can take
    entries.py      the calls, programs, writes and requests of one judgement, each with its mark
    pending.py      which violations the rest of the trial could still excuse
    feed.py         which entries to print now, and how
"""
