"""What decides that the camera is lost, found, or due for a keyframe."""

import math

# Losing and finding the camera
SHORT_GAP_SECONDS = 0.35
"""Without odometry, a longer gap leaves directions that the images do not fix unknown."""
MAX_GAP_SECONDS = 1.0
"""After longer without a pose, the prediction is no reason to believe an alignment. The old
references are tried for so long, and so is relocalisation before a new segment starts."""
BLIND_SECONDS = 0.3
"""After longer on odometry alone, the robot may have been carried off."""
WEAK_OVERLAP = 0.25
"""Share of the keyframe. An unconfirmed alignment on less may have fitted another surface."""
MAX_TRACKING_DEVIATION = 0.75
"""Metres. A pose that is less sure is `degraded`, however well the camera sees now."""
HINT_DEVIATION = 0.5, math.radians(15)
"""Metres and radians, of a hint that comes without a covariance."""
RIDE_NOISE = 0.1
"""Error of a lift's rise by the accelerometer, as a share of it."""
NEW_MOVER_SHARE = 0.02
"""Of the image. If more moves than was expected, the frame is aligned again without it."""
INTRUDING_SHARE = 0.1
"""Of a surface. If more of it stands in free space, all of it moves."""
SLOW_MOVER = 0.1
"""m/s. A fit that is too rough to show such a speed is weaker proof that a mover has stopped."""
FREE_SPACE_SECONDS = 0.7
"""A slow mover shows only in the free space of a keyframe that is at least this old."""
UNDONE_SHUTTER = 0.004, 0.1, 0.02
"""Surfaces are fitted as they were taken. They err by the camera's velocity times these seconds
and this share of the shutter's timing, and by this share of the motion from the keyframe."""
HIDDEN_SHARE = 0.4
"""Of the image. While more of it moves, the pose is `degraded`: a narrow strip of the room tells a
slide poorly from a turn."""
MOST_HIDDEN = 0.8
"""If more moves, only odometry can keep the pose: the strip that is left fits in many places."""
HIDDEN_DRIFT, HIDDEN_SECONDS = 0.03, 10.0
"""A pose stays `degraded`, for at most these seconds, until the map has taken back all but these
metres of the deviation that it gained while hidden."""

# Keyframes; distance and angle are settings.
KEYFRAME_OVERLAP = 0.5
"""Share of the keyframe that a frame confirms. Below it, alignment soon has too little to use."""
REFRESH_SECONDS = 0.3
"""Without a keyframe for this long, the mapper gets a frame anyway: the scene may have changed."""
FULL_MOTION_METRES, FULL_MOTION_RADIANS = 0.05, math.radians(5)
"""The motion between two frames at which CB-KNN's gamma reaches 1."""

# The motion prior
PRIOR_INFORMATION = (1e4,) * 6
"""1/m² and 1/rad²: weak beside any image, but it keeps a degenerate system solvable."""
TRAIL_STEP, TRAIL_STEPS = 0.12, 64
"""Metres between the poses that a keyframe passes on to the grid, of a way without keyframes; and
how many. Dead reckoning from farther back has drifted too much."""
