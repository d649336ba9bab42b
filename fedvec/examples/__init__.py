"""Supervised tasks that need no download, to run as they are or to copy."""
