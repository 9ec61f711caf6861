"""From inputs to tokens, and from logits to predictions, in NumPy. Nothing here imports torch or transformers."""
