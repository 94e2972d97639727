"""Admission: one module a feature, each owning its claims and their settlement."""
