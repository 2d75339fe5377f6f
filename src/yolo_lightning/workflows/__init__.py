"""What each command does: a function from its settings and run folder to its results."""
