"""Drafting a policy from what runs did beyond their allowances. A person reviews the draft."""
