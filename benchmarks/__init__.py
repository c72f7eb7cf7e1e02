"""Speed, as ratios between things that are measured in turn, in one run."""
