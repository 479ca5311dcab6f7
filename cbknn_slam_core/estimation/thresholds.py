"""What the estimator assumes of each sensor, and when it stops believing one. Deviations are one
sigma, in metres, radians and seconds."""

import math

# The motion model: an Ornstein-Uhlenbeck velocity.
SPEED, TURN_RATE = 0.5, 1.2
"""Of a camera about which nothing else is known."""
VELOCITY_SECONDS = 2.0
"""How long a velocity persists."""
COAST_SECONDS = 0.3
"""A velocity says little about a time farther ahead."""
JOLT = 8.0
"""Times the deviations above, for a motion that the camera saw and the model cannot explain."""

# Odometry
WHEEL_ERRORS = 0.05, 0.3, math.radians(1)
"""Before any is estimated: shares of distances and of turns, which skid steering overstates, and
the heading's bias for each metre."""
WHEEL_WANDER = 0.01
"""Share of those by which they change over a metre's travel."""
LEVER_ARM = 0.02
"""Error of the mount's position, which shows in a turn."""
JOINT_NOISE = 0.2
"""Share of a moving mount's motion."""
SENSOR_DELAY = 0.01
"""Error of the stamps, which shows when the velocity changes."""
PLANE_HEIGHT, PLANE_TILT = 0.005, math.radians(0.2)
"""Odometry that stays within these of its plane is a wheeled base's."""
UNSEEN_SLIP = 0.06, 0.25, 0.8
"""Share of the wheels' speed that may be slip where no accelerometer checks it: along a direction
that the scene leaves free; when the camera sees nothing; and when it went blind as they slipped,
or as something came close."""

# The ground
MOUNT_ANGLE = math.radians(2)
BOUNCE, ROCKING = 0.02, 0.15
"""A wheeled base's speed along its own z, and its rates of roll and pitch."""
PARKED = 1.0, 0.2
"""Once its wheels have stood still for these seconds, it bounces and rocks by this share."""
GAIT = 30.0
"""A base that shows more times their variances walks, and keeps to no one height."""
LEVEL_NOISE, TILT_TRAVEL = math.radians(0.5), 0.5
"""Tilt of a base on a level floor, and the metres or radians of motion for which one lasts."""
RAMP_TILT = math.radians(1.2)
"""A base that tilts more is on a ramp; gentler slopes are mapped as level."""
FLOOR_HEIGHT = 0.004
"""Unevenness of a level floor."""
ALOFT = 5 * FLOOR_HEIGHT
"""A base that was lifted by more is off the ground, until its wheels agree with its motion."""
LEAST_TILT = math.radians(0.25)
"""Successive estimates of up share their errors, so none is believed more than this."""
MAX_TILT_CORRECTION = math.radians(10)
"""An estimate of up that is farther from the map's is of another frame, or a broken sensor."""

# The IMU: a consumer MEMS part.
GYRO_BIAS, ACCELEROMETER_BIAS = 0.02, 0.15
"""In rad/s and m/s², before any is estimated."""
BIAS_WANDER = 5e-5, 2e-3
"""Of those two over a second, growing with the root."""
GYRO_SCALE = 0.01
ACCELEROMETER_RESPONSE = 0.05, 0.02
"""Its filter weakens changes of speed by such a share, and delays them by such seconds."""
IMU_MOUNT = 0.15, math.radians(2)
"""Its distance from the camera and the error of its axes, before they are estimated."""
JERK_NOISE = 0.05, 0.2
"""Shares of the change in acceleration from one step to the next, times the step. The first is an
error of the velocity that the IMU gains, and the second of its mean velocity over the step."""
ROCKING_NOISE = 0.25
"""m/s that the accelerometer may miss in a knock that rocks it by 1 rad/s, going by the square."""
KNOCK_SECONDS, HARDEST_KNOCK = 0.5, (2.0, 0.15)
"""A knock lasts so long, and the accelerometer may miss these m/s of it: level and upward."""
LIFT_ACCELERATION = 0.2
"""m/s². A lift that brakes harder has not yet arrived, however slow it seems."""
STOREY = 1.0
"""Metres. A lift that has risen less has not left its floor."""
NOT_GRAVITY = 4.0
"""m/s². An accelerometer that is so far from gravity for a second has wrong axes or units."""

# Witnesses. A cost is the negative logarithm of the chance that a witness goes wrong.
DEVIATIONS = 1.28, 2.7, 4.5
"""From the other witnesses. Nine readings in ten are within the first, one beyond the second is
suspect, and one beyond the third is wrong."""
NOISE_SECONDS, MOST_NOISE = 0.7, 100.0
"""Unusual readings raise a witness's variance with this time constant, up to this factor."""
SURFACE_COST = 2.0, 1.5, 10.0
"""Of a surface that starts to move: the least, more for each metre of its extent, and the most."""
JOLT_COST = 10.0
"""The most that a witness costs by being far from the motion model."""
BAD_FIT_SECONDS = 0.25
"""Dismissing a good fit costs as much over this time, which lets a slow mover show itself. It
costs that at once if it fixes all directions and the wheels turn, since they may slip."""
FAULT_SECONDS = 25.0
"""A witness that stays wrong for so long costs as much again."""
PROOF, UNPROVEN = 0.3, 0.3
"""Radians and m/s through which an IMU must have followed the other witnesses, and its share of
the cost until it has. Its axes may be wrong from the start."""
DOUBT_COST = 5.0
"""An explanation that costs this much more than the best is dropped."""
LEAST_RIVALRY, DOUBT_DEVIATION = 0.003, 0.015
"""Metres. Nearer explanations are not followed; with a larger deviation the pose is in doubt."""
SETTLING_SECONDS = 0.45
"""A mover that has stood still for so long is part of the room."""
MOVABLE_SECONDS, EXTENT_SECONDS = 5.0, 30.0
"""Time constants with which it is forgotten that a surface has moved, and how large it was."""
SKIM_SECONDS = 0.15
"""While all witnesses agree, the surfaces are looked at only so often."""
DRAG_SECONDS = 2.0
"""For so long a mover may have dragged the pose before it is found out."""
MOVING_SHARE = 0.3
"""Of a surface. If more of it moves, all of it does."""
IMPOSSIBLE_MOTION = 150.0
"""Chi-square of a reading from the motion model that means a reset, or a wrong unit."""
CONFLICT = 40.0
"""Chi-square of an alignment from a believed pose, beyond which one of them is wrong."""

# Faults
MAX_USABLE_DELAY = 0.25
"""A sensor whose stamps are off by less counts for less; by more, not at all."""
LONGEST_MISHAP = 5.0
"""Seconds. Odometry that is wrong for no longer may have slipped, or been carried."""
MOUNT_FAULT = math.radians(1.5)

# Drift that no single alignment can show, from the camera's calibration.
DRIFT_POSITION, DRIFT_ANGLE = 0.003, 0.0011
"""Over a metre's travel, growing with the root."""
DRIFT_PER_METRE = 0.02
"""Turns a deviation into the travel that is taken to bring as much."""
MAP_POSITION, MAP_ANGLE = 0.008, 0.007
"""What the map adds to every pose, even at its origin."""
MAP_FRAME = 0.008, math.radians(0.35)
"""Of the map as a whole: its scale as a share, and its direction."""
