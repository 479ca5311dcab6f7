"""The limits by which depth becomes obstacles and free space."""

VIEW_WIDTH = 160
"""Depth is read at about this width: a chair's leg is still a pixel wide at 3 m."""
FLOOR_CELL = 0.1
"""Metres: the side of a cell in a view's map of floor heights."""
BEARING_STEP = 0.0125
"""Radians: two pixels, and a cell of the default grid at 4 m."""
LEAST_SUPPORT = 2.5
"""Pixels at about one bearing and range. Fewer are speckle, or a flying pixel at an edge."""
CLEARING_MARGIN = 0.01
"""Metres for each square metre of depth by which a ray stops short: two deviations of noise."""
LONGEST_SPAN = 0.3
"""Metres between neighbouring pixels on the floor, up to which the floor between is measured."""
DROP_SHARE = 0.75
"""Of `grid.min_height`: a step down by more is a drop. The rest is room for noise."""
LEAST_PIXELS = 3
"""Across a gap in the floor. A smaller one is a speck."""
LEAST_HOLE = 20
"""Connected pixels without depth that may be a dark trench. Fewer are the sensor's own fault."""
TRENCH_WIDTHS = (0.045, 0.45)
"""Metres. Wheels roll over a narrower gap, such as the one at a lift's door. A wider one
shows enough of itself to be a drop."""
TRENCH_DIP = 0.015
"""Metres of a trench's far wall that must be in view, or a quarter of a drop if that is more.
Joints and worn places are shallower."""
TRENCH_FALL = 0.2
"""The slope of a ray. To flatter ones a shallow hollow looks like a trench, so they must reach the
depth of a drop."""
TRENCH_SCORE = 12.0
"""Deviations of noise past the first 1.75 by which that wall is under the floor, summed over the
bearings that cross it."""
RESOLVED_SPAN = 0.08
"""Metres between pixels on the floor, plus two deviations of their noise, up to which a view would
show a narrow trench. Only such a view clears one."""
LEAST_INCIDENCE = 0.25
"""The sine of a ray's angle with the floor. Flatter rays may return nothing or a reflection,
above all past the crest of a ramp."""
INCIDENCE_MARGIN = 1.25
"""Unless they are this many times as steep as the flattest that measure the floor in that view."""
SURE_RANGE = (0.6, 2.0)
"""Metres between which any camera measures depth."""
BASELINE = 0.1
"""Metres. A hole beside a nearer surface may be a shadow of a stereo camera this wide."""
BORDER_SHARE = 0.2
"""Of a row or a column. So short a hole at its end may lie outside the depth sensor's field."""
HIT, MISS, MOST_SCORE = 4, 3, 8
"""A layer's score rises by the first when a view marks it, up to the third, and falls by the
second when a view sees through it."""
OCCUPIED_SCORE, CLEAR_SCORE = 5, 2
"""So two views make an obstacle, and two clear it. Between these scores a cell is unknown."""
CONFIRMING_REACH = 1.25
"""Of `grid.max_range`. Depth up to there bears out a nearer view's mark, though it makes none."""
SAME_THING = 0.2
"""Metres from an obstacle within which one view's marks that touch it count as part of it."""
ROBOT_RADIUS = 0.1
"""Metres around the base that were free when it stood there. No wheeled robot is narrower."""
LARGEST_MOVER = 0.8
"""Metres across. A thing this small has gone altogether, once the robot has driven through it."""
BODY_LAYERS = 0b11
"""The layers that any robot's body fills. It may pass under the others."""
MARGIN = 1.0
"""Metres of unknown cells around all that is known: Nav2 refuses a start or goal off the grid."""
BLOCK = 64
"""The grid grows by this many cells at a time: Nav2 reallocates its costmap whenever it does."""
STALE_SHIFT = 0.02
"""Metres that a keyframe's farthest cell may move before its cells are placed again."""
HAND_HELD_TOLERANCE = 0.08
"""Metres by which drift may have moved a hand-held view's floor from the map's."""
OWN_FLOOR_SLACK = 0.2
"""Metres, plus radians, that a loop may lift such a view if it has found the floor for itself."""
DEEPEST_FLOOR = 2.3
"""Metres under a hand-held camera. A level farther down is the ceiling, in a polished floor."""
LEAST_FOR_A_LEVEL = 40
"""Samples of an 80 x 60 image that make a level surface worth a vote."""
BEAMS = 360
"""Of a scan, all the way round: a cell of Nav2's default costmap apart at its marking range."""
LEAST_RETURNS = 10
"""Pixels with depth, in a beam that found no obstacle, for it to count as clear."""
SCAN_HEIGHT = 0.2
"""Metres over the base. Nav2's costmaps drop points under z = 0, and its voxels end at 0.8."""
FLOOR_PERIOD = 5
"""Scans between two measurements of the floor under the base, which changes slowly if at all."""
BLIND_MARGIN = 0.1
"""Metres past the floor's first appearance in an image by which it is surely measured."""
LARGEST_BLIND_RADIUS = 2.5
"""Metres: the blind radius of a level camera about 1 m up."""
LARGEST_SPECK = 0.1
"""Metres. Unknown cells no wider than this are a hole in the depth or the rim of an obstacle."""
