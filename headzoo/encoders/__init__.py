"""Choosing an encoder, and building a new model on it."""
