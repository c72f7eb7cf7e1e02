"""Whether a run is what was sealed, and what its evidence is worth. Only this package assigns a grade."""
