"""The main job from files to files: its three stages, and all three in one call."""
