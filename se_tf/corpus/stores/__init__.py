"""Decoded audio and its measurements, in memory or on disk."""
