"""Whole-process timings. `python -m benchmarks` runs the `CASES` of every module here."""
