"""Devices, threads, progress bars and the tuning of a CPU."""
