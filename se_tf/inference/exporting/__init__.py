"""Writes a trained model for other runtimes. `docs/export.md` describes the files."""
