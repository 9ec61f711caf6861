"""Model folders: opening, saving, uploading, and the checkpoints in them."""
