"""What decides that a place has been seen before."""

CANDIDATES = 4
"""Keyframes that a query returns for geometric verification, which is the costly part."""
SAME_PLACE = 0.3
"""Metres within which two matches are one hypothesis."""
HINT_RADIUS = 2.0
"""Metres around a hint in which keyframes are tried first."""
LINK_OVERLAP = 0.25
"""Share of a keyframe's view. With less in common, dense alignment is not worth trying."""
WINDOW = 20
"""Without a loop, this many keyframes around the new one are optimised."""
SHORT_LOOP = 10.0
"""Metres of travel. A shorter loop moves only the keyframes within this much."""
ODOMETRY_DEVIATION = 0.02
"""Metres and radians, of the tracker's motion between two kept keyframes."""
