"""What runs at inference.

This folder stays flat and imports only its siblings, torch and transformers, so that it can travel with a model.
"""
