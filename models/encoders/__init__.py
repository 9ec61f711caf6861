"""Loading and running encoders."""
