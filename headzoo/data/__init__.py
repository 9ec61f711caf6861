"""From files to tables of cells, and back. Nothing here knows a task."""
