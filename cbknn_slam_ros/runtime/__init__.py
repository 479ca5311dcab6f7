"""The process, its threads, its clock and its log."""
