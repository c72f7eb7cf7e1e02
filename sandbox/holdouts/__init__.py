"""Cases, and the evidence of their runs, that only the holder of an age key can read."""
