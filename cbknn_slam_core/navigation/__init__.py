"""What a planner needs from the map."""
