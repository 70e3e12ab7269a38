"""Stored files: atomic writes, versions, checksums, and every migration of an older format."""
