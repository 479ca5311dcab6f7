"""State estimation: the motion model, the sensors and the keyframe graph."""
