"""The part of nav2_msgs that the starter uses."""
