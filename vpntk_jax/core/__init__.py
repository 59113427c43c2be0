"""The library: in memory, and without paths. The commands are its clients."""
