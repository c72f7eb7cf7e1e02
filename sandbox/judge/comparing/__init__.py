"""What changed between a *baseline* run and a later one. A *footprint* is all that a run touched, allowed or not."""
