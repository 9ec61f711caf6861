"""Which of a launcher's processes this is."""

import os


def is_first_process() -> bool:
    """Of several, it alone writes files and prints."""
    return os.environ.get("RANK", "0") == "0"


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))
