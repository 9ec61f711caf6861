"""Deciding what to train, before any weights load."""
