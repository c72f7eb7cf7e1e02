"""The agent's container: starting it, reaching its files from outside, and removing it."""
