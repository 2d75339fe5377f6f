"""Scoring detections against a data set, and describing a data set."""
