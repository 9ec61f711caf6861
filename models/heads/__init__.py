"""All that turns token states into logits and a loss."""
