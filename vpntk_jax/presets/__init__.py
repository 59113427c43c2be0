"""What each --method and each --quality means."""
