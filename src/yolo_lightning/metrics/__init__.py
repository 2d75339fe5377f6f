"""Scores of detections against annotations."""
