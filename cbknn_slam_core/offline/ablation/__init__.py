"""Experiments that test what CB-KNN does."""
