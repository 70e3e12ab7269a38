"""Runs a trained model on arrays and files."""
