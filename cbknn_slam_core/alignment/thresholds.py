"""What decides whether two images are aligned, and in which directions."""

# Residuals
DEPTH_GATE = 0.07
"""Metres, at a depth of one metre. Depths farther apart are different surfaces."""
NOISE_GRADIENT = 0.004
"""Intensity a pixel. A weaker gradient is sensor noise, and does not steer the pose."""
SOLID_SILHOUETTE = 0.95
"""A render serves as a reference where its silhouette exceeds this."""
CORRELATED_PIXELS = 100.0
"""Pixels' errors are far from independent: this many count as one measurement."""

# What an image has to offer
MIN_DEPTH_SHARE = 0.1
"""Of a frame's pixels. With less depth it cannot be a reference."""
MIN_COMPARED_SHARE = 0.03
"""Of a reference's pixels. With fewer depths to compare, colour alone is judged."""
FAINT_TEXTURE = 1.5e-4
"""Mean squared intensity gradient of sensor noise and smooth shading, on the check level."""
COLOR_ONLY_VIEW = 0.25
"""Share of the reference. Without depth, a narrower strip fits a slide as well as a turn."""

# Verdicts. Each pair is the least share of depth inliers and the least gradient correlation
# where there is texture; the single figure is the least share of inliers where there is none.
TRACKED, TRACKED_BY_SHAPE = (0.4, 0.35), 0.6
"""Low, since the prediction vouches for the pose too, and blur lowers the correlation."""
CONFIRMED, CONFIRMED_BY_SHAPE = (0.6, 0.5), 0.85
STRONG_CORRELATION = 0.6
"""Wrong poses stay well below this, whatever the exposure."""
MIN_CONFIRMED_SHARE = 0.1
"""Of a reference's pixels. A smaller patch of inliers fits in many places."""
MAX_SEEN_THROUGH = 0.15
"""Share of the compared pixels. In the same place, few surfaces have vanished."""

INFORMATIVE_SHARE = 0.25
"""Of a reference's pixels. With fewer depths to compare, failing to align proves nothing."""
REFUTED = 0.35, 0.2
"""Below either, the image is of another place."""

# Degeneracy analysis
MIN_SIGNAL_SHARE = 0.3
"""Of a direction's information. With less, the alignment there follows noise, or its start."""
SYSTEMATIC_SHARE = 2e-4
"""Of the best direction's information. Vignetting and a sensor's fixed pattern give as much, and
look like signal, since both images have them."""
LEAST_SCATTER = 0.02
"""Variance of the residuals, as a share of that in the settings, however well they fit."""
UNOBSERVED_DEVIATION = 1.0
"""Metres, along a direction that the scene leaves free."""

# Moving things. Pixels are those of the check level, about a degree each.
SAME_DEPTH = 0.02, 0.012
"""Metres, and metres for each square metre of depth, within which two views show one surface."""
SAME_INTENSITY = 0.03
INTRUSION_MARGIN = 2.5
"""Times `SAME_DEPTH`, by which a surface lies before what was seen, in space that was free."""
POSE_SLACK = 2
"""Pixels by which a pose or a depth edge may be off."""
LEAST_INTRUSION = 0.005
"""Share of the image. Smaller things cannot drag the pose, and are mostly noise."""
CREASE = 0.015, 0.008
"""A second difference of inverse depth, as a share of it and in 1/m, that parts two segments."""
SEED_SHARE = 0.3
"""Of a segment. If more of it moves, all of it does."""
MOVER_REACH, MOVER_STEP = 4, 0.12
"""Pixels sideways and metres in depth that a mover goes between two frames."""
MOVER_TURN = 0.004, 0.004
"""Its change of slant between them, as a share of the depth a pixel; and more for each metre."""
MOVER_WIDTH = 1.1
"""Metres. Wider things are furniture or walls."""
DRAGGING_SHARE = 0.08
"""Of the image. Something near that fills so much can outweigh the room behind it."""
STRAINED, RELIEF = 0.93, 0.6
"""With a smaller share of inliers, that thing is left out on trial. It moves if the share of
outliers falls by this factor."""
FLOOR_MARGIN = 0.03
"""Metres. Lower points are floor, which would join all that stands on it."""
WITNESSES, WITNESS_SECONDS = 4, 0.25
"""Recent frames that are compared with, and the time between them."""
CHANGED_SHARE = 0.3
"""Of a mover's pixels. With more that differ from a moment ago, it still moves."""
STILL_SHARE = 0.75
"""With more that do not, it was taken for a mover by mistake, unless it stands in free space."""
SETTLING_SECONDS = 0.7
"""What stands still for so long is part of the room."""
