"""HTTP APIs as backends."""
