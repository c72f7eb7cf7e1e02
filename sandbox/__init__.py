"""Run an unchanged AI agent in a watched container, and seal evidence of what it did."""

__version__ = "0.1.0"
