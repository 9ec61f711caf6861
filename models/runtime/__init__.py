"""Texts, words, names and tags, in plain Python."""
