"""Redaction of text.

Each field name and each pattern yields spans of the original text, independently of the others, and their
union is replaced. So adding a name or a pattern can only hide more.
"""
