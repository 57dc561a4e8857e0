"""Stored columns to coordinates: ranges, PCA, a user's projection, and the learned space."""
