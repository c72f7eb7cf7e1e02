"""This machine: what the boundary requires of it, its system calls, and noticing a stopped process."""
