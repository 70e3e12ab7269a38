"""Plumbing that knows nothing of speech: files, errors, progress and processes."""
