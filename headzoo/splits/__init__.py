"""From tables to a task's training, validation and test rows."""
