"""Prepares a user's folders: CSVs from a tree, and noise in parts of one level."""
