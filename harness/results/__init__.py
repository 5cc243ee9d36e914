"""The record of a run, its statistics, its folder, and comparison."""
