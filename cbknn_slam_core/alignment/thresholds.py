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
NEAR_RANGE = 0.4
"""Metres. Most depth cameras measure nothing that is much nearer."""
MIN_COMPARED_SHARE = 0.03
"""Of a reference's pixels. With fewer depths to compare, colour alone is judged."""
FAINT_TEXTURE = 1.5e-4
"""Mean squared intensity gradient of sensor noise and smooth shading, on the check level."""
RICH_TEXTURE = 2e-3
"""The same, of more than the corners and doorways of a bare room."""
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
FREE_WOBBLE = 0.05
"""The deviation, in radians, by which noise turns a free direction."""
UNOBSERVED_DEVIATION = 1.0
"""Metres, along a direction that the scene leaves free."""

# Surfaces. Pixels are those of the check level, about a degree each.
CREASE, JUMP = (0.015, 0.008), (0.03, 0.01)
"""A second and a first difference of inverse depth that part two surfaces: each as a share of the
inverse depth, and in 1/m."""
LEAST_SURFACE = 0.005
"""Share of the image. Smaller things cannot drag the pose, and are mostly noise."""
SURFACE_OBSERVABILITY = 2e-3, 4.0, 0.55, 0.02
"""The four figures of the degeneracy analysis above, for the few samples of one surface."""
SURFACE_BIAS = 0.12, 0.12, 0.01
"""The error that all of a surface's pixels share: of its depth, as a share of one pixel's noise;
of its place in the image, in pixels; and of its slant, in radians."""
MOVER_SPEED = 1.5
"""m/s. A surface that comes nearer or goes away faster is not followed from frame to frame."""
INTRUSION_MARGIN = 0.05, 0.03
"""Metres, and metres for each square metre of depth, by which a surface must lie in free space."""
POSE_SLACK = 2
"""Pixels by which a pose or a depth edge may be off."""
