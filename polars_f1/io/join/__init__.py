"""Joining two sets of files in bounded memory, one key range at a time."""
