"""Whole days of a robot, drawn at random, as a measure of the estimator."""
