"""Files, processes, signals and hardware."""
