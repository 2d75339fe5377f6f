"""Parts of a detector that finds rings and discs."""
