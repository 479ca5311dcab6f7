"""Finds the mirrors in a map, and keeps the rooms that they show out of the grid."""
