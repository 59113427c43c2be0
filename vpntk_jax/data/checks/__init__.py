"""What is checked before a spend, which cannot be undone."""
