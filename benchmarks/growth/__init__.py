"""The work that `compare_growth.py` times."""
