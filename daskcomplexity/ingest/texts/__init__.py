"""Columns of raw text: telling them from categories and keys, and turning them into vectors."""
