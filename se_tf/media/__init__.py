"""Saves new sound in the place of a file's own, with its pictures, tags and all else."""
