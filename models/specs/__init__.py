"""What each model's config.json holds, as plain dataclasses. Nothing here imports torch or transformers."""
