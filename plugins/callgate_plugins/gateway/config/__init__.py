"""The gateway file."""
