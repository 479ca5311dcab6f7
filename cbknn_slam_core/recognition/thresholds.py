"""What decides that a place has been seen before."""

import math

# Candidates
CANDIDATES = 4
"""Keyframes that a query returns for geometric verification, which is the costly part."""
GUESSES = 3
"""Keyframes that are tried from a believed pose, without features."""
SEARCH_RADIUS = 2.0
"""Metres around a believed pose in which keyframes are tried first."""
LATE_TRAVEL = 2.0
"""Metres before a loop within which every keyframe is tried against its other side."""
LINK_OVERLAP = 0.25
"""Share of a keyframe's view. With less in common, dense alignment is not worth trying."""
LANDMARKS, LANDMARK = 10, (math.radians(4), math.radians(0.5))
"""A view with little texture names the place if it shares so many spots with a keyframe: of this
size, and within this angle. A bare room's corners make fewer, and every such room has them."""

# The verifier
JUMP = 0.12, math.radians(4)
"""Metres and radians. A smaller correction cannot reach a look-alike, so it is applied at once."""
MAX_DEVIATIONS = 4.5
"""The largest Mahalanobis distance of a jump, by the estimator's uncertainty."""
LEAST_DEVIATION = 0.06, 0.03
"""Metres and radians added to that uncertainty, for errors that the estimator cannot know of."""
SAME_PLACE = 0.3
"""Metres, and radians, within which two matches are one hypothesis."""
CONFIRMING_SECONDS = 0.5
"""How long views must agree on a jump before it is taken."""
UNSEEN_SLIP, SLIP_SECONDS = 0.2, 2.5
"""The deviation in metres of a wheel slip that nothing could check, and how long views must agree
on a jump that only such a slip explains. Identical aisles lie farther apart."""
OVERRULING_SECONDS = 30.0
"""The same for a jump that was refuted before, or that a lost camera cannot have made."""
CONFLICT_VOXEL, CONFLICT_MARGIN = 0.15, (0.1, 0.04)
"""Metres between the points by which two segments are compared, and by which a view must see past
one: a constant, and a share of its depth. That allows for the drift within a segment."""
MOVED_SHARE = 0.1
"""Of a room's surfaces, the most that moved furniture is taken to contradict."""

# Furniture
FURNITURE_RADIUS = 1.4
"""Metres. Surfaces within a ball of this radius may belong to one piece, and move together."""
FURNITURE_SHIFT = 1.5, 0.1
"""The deviation, in metres and radians, of where a piece stands from where it was mapped. It may
also be a twin of the mapped one, so a pose that rests on it alone is too unsure for `tracking`."""
FURNITURE_SECONDS = 6 * 3600.0
"""The time over which that variance builds up. A loaded map has all of it."""

# After a loop
EDGE_SLACK = 0.03, 0.025
"""Metres and radians by which solving may strain any edge, beside the edge's own deviation."""
REVIEW_LIKENESS = 0.4
"""If a loop is true, a view must align with a keyframe across it that is at least this similar."""
REFUTING_TRAVEL = 0.15
"""Metres of contradicting views, with no agreeing one between them, that switch a loop off."""
WINDOW = 20
"""Without a loop, this many keyframes around the new one are optimised."""

# Scan matching, where no keyframe shares the view
SCAN_TRAVEL = 0.2
"""Metres between two scans. Closer ones repeat each other's errors."""
SCAN_RANGE, SCAN_KEYFRAMES, SCAN_VOXEL = 10.0, 200, 0.08
"""The radius in metres and the largest number of keyframes whose surfaces are matched against,
and the spacing of their points in metres."""
SCAN_REACH = 0.12, 0.8
"""The last and the first limit on the distance between matched points, beside their noise."""
SCAN_STARTS = 0.3, 0.1
"""Metres and radians between the starts of a search from an unsure pose."""
SCAN_SURE = 0.06
"""Metres. Scans that have brought the deviation below this confirm the pose."""
SCAN_CONTOUR = 4, 0.4
"""A pixel is on an occluding edge if this many pixels beside it are all these metres farther."""
SCAN_FACING = 0.6
"""The least cosine between matched normals. It keeps the two sides of a wall apart."""
SCAN_INLIERS = 0.3
"""Share of the upright surfaces in view that must fit. The floor fits anywhere."""
SURFACE_NOISE = 0.015, 0.003
"""A point's deviation: a constant in metres, and a factor on the square of its depth."""
SCAN_SCATTER = 0.2
"""Scales a scan's covariance down: its points are sparser than pixels, and so less correlated."""
SCAN_BIAS = 0.04, 0.012
"""Metres and radians: the error that scans of one part of the map share."""
