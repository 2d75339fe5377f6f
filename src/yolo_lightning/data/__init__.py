"""Data sets: reading, checking, splitting, augmenting and batching."""
