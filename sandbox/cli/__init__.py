"""The command line. Only this package prints or exits.

Each command has a module of its name, with a `command` in it. Read main.py first, and then run.py. status.py has the
exit statuses. Modules import what is slow inside their functions, since `--help` and completion load them all.
"""
