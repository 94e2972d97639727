"""Stores, which apply plans atomically and know no policy."""
