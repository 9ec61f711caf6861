"""The options of a run, from flags, recipes or keywords."""
