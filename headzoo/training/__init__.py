"""A run, its stages and the Trainer."""
