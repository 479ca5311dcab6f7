"""The limits by which an opening is taken for a mirror."""

REACH = 5.0
"""Metres from a mirror within which a view takes part in judging it."""
DEPTH_MARGIN = (0.03, 0.006)
"""Metres, and metres for each square metre of depth, by which noise and drift move a surface."""
STRIP = 0.05
"""Metres: the width of the upright strips in which a mirror's plane is judged."""
TOP = 2.0
"""Metres over the floor up to which a mirror is taken to reach."""
THICKNESS = (0.1, 0.05)
"""Metres before and behind a mirror's plane that are occupied, since it may be that far off."""
WIDTH = (0.25, 3.0)
"""Metres: the narrowest mirror, and the widest that is looked for between two posts."""
POST_HEIGHT = 1.2
"""Metres that the sides of a mirror reach at least."""

TILE_STRIDE = 5
"""Pixels between the tiles that are compared with their reflections. A tile is 7 pixels wide."""
CONTRAST = (2.0, 6.0)
"""Deviations of a tile's colour, of 255. Over the first it may match, and over the second its
pattern must show in its reflection."""
CORRELATION = (0.15, 0.7)
"""Of a tile with its reflection. Under the first they conflict, and over the second they match."""
DISTINCTNESS = 0.25
"""By which that correlation must fall when the tile is shifted by half its width."""
TINT = 0.08
"""The difference in chromaticity at which a tile conflicts with its reflection."""
SCALE = 4.0
"""A tile is not compared with a view that shows it this many times larger or smaller."""
BODY_RADIUS = 0.7
"""Metres from the camera within which a reflected thing may be the robot."""

HEADINGS = 8
"""A keyframe is compared with the nearest earlier one that faces each of so many ways,"""
PREDECESSORS = 3
"""and with so many that came just before it."""
OFFSETS = (0.3, 4.0, 0.04)
"""Metres from a keyframe to the planes that are tried: the first, the last and the step."""
WALL_BEHIND = (-0.04, 0.08)
"""Metres behind a plane between which a wall must be seen, for the plane to be tried,"""
LEAST_WALL_TILES = 8
"""in so many tiles."""
LEAST_SCORE = 3.0
"""Matching tiles of one keyframe, less half of the conflicting ones, for a closer look."""
RIVALS = (0.1, 1.6, 0.02)
"""Metres from a plane to those that would fit a repeating pattern too: first, last and step."""
PLACE = 0.1
"""Metres: the side of a square on the ground, in which all matching tiles count as one."""
LEAST_EVIDENCE = 12
"""Such squares that make a mirror."""
CONFLICT_SHARE = 0.3
"""Of the tiles that a mirror shows, this many may conflict: things move, and surfaces shine."""

BODY_BAND = (0.06, 0.3)
"""Metres over the floor between which the robot's image is looked for."""
BODY_WIDTH = (0.15, 1.1)
"""Metres: the narrowest and the widest robot."""
TALLEST_ROBOT = 1.5
"""Metres, unless its camera is higher. A taller figure is a person."""
MASK_RIM = 2
"""Pixels by which the mask of a moving thing reaches past it, give or take half."""
SAME_ANGLE = 0.09
"""Radians within which two planes may be one."""
SAME_OFFSET = 0.2
"""Metres within which two planes may be one."""
LEAST_PLACES = 3
"""Distances at which the robot must have seen its image, to make a mirror with no pattern.
A frame on both sides counts as one of them."""
MOST_DRIFT = 0.08
"""Metres that the plane may move for each that the robot does. With another robot that comes the
other way it moves by half the difference of their speeds."""
LATEST_LOOKS = 4
"""Of so many latest views that would show the robot's image, at least half must show it."""
CAMERA_RANGE = 3.0
"""Metres up to which the image of the camera itself is large enough to show in the depth."""
LEAST_FACING = 0.2
"""The cosine of the flattest ray that measures an opening. A wall may return none flatter."""
