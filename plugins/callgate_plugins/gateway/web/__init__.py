"""The HTTP front, and its credentials."""
