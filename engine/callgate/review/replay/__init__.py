"""Recorded traffic, read as a stream and put through a policy."""
