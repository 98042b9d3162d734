"""Reads what the operating system and the GPU's driver tell about processes and their limits."""
