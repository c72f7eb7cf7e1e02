"""This machine: what it must have, its system calls and git checkouts, the C programs, and stopped processes."""
