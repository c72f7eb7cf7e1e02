"""How many unannounced actions are caught, and how many honest look-alikes are wrongly flagged."""
