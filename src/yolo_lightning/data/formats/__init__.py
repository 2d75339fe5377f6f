"""Readers of annotation formats.

A format is a module with a `NAME`, `find(folder) -> list[Path]` for the files that look like
it, and `read(files, folder, problems) -> Annotations`.
"""
