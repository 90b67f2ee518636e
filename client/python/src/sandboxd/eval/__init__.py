"""Grades predictions against a dataset in the format of SWE-bench."""
