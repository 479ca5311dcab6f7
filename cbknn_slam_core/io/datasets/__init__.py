"""Recordings that are folders of files."""
