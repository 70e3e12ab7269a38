"""Flagfiles and scripts that make trained models."""
