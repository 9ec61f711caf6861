"""What lets a model travel: its code, its card, and its weights to more labels."""
