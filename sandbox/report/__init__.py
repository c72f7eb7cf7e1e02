"""Results and events as people read them. All that an agent or a user wrote is shown as inert text."""
