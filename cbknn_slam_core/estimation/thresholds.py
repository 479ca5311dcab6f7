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

# Odometry. The random parts are several times a good base's, to cover carpets and castors.
WHEEL_SCALE, WHEEL_TURN_SCALE, WHEEL_HEADING_BIAS = 0.05, 0.05, math.radians(1)
"""Before any is estimated; the last is for each metre."""
WHEEL_WANDER = 0.01
"""Share of those by which they change over a metre's travel."""
WHEEL_NOISE, WHEEL_HEADING_NOISE, WHEEL_TURN_NOISE = 0.006, 0.006, 0.01
"""Over a metre, a metre and a radian; they grow with the root."""
LEVER_ARM = 0.02
"""Error of the mount's position, which shows in a turn."""
JOINT_NOISE = 0.2
"""Share of a moving mount's motion."""
SENSOR_DELAY = 0.01
"""Error of the stamps, which shows when the velocity changes."""
PLANE_HEIGHT, PLANE_TILT = 0.005, math.radians(0.2)
"""Odometry that stays within these of its plane is a wheeled base's."""

# The ground
MOUNT_ANGLE = math.radians(2)
BOUNCE, ROCKING = 0.02, 0.15
"""A wheeled base's speed along its own z, and its rates of roll and pitch."""
LEVEL_NOISE = math.radians(0.5)
"""Tilt of a base on a level floor."""
RAMP_TILT = math.radians(1.2)
"""A base that tilts more is on a ramp; gentler slopes are mapped as level."""
FLOOR_HEIGHT = 0.004
"""Unevenness of a level floor."""
LEAST_TILT = math.radians(0.25)
"""Successive estimates of up share their errors, so none is believed more than this."""
MAX_TILT_CORRECTION = math.radians(10)
"""An estimate of up that is farther from the map's is of another frame, or a broken sensor."""

# The IMU: a consumer MEMS part.
GYRO_BIAS, GYRO_BIAS_WANDER, GYRO_NOISE, GYRO_SCALE = 0.02, 5e-5, 5e-4, 0.01
"""rad/s; rad/s and rad over a second, growing with the root; share of a turn."""
ACCELEROMETER_BIAS, OWN_ACCELERATION = 0.15, 1.0
"""m/s². Only gravity is measured: the camera's own acceleration counts as noise."""

# Outvoting. Squared Mahalanobis distances, far past chi-square, since every tail here is heavy.
IMPOSSIBLE_MOTION = 150.0
"""Of a reading from the motion model: a reset, or a wrong unit."""
CONFLICT = 40.0
"""Of the camera from the other sensors, or of the wheels from the gyro."""
CAMERA_NOISE = 0.02, 0.2, 1.0
"""Least, first and most share of an alignment's variance that counts in a conflict with odometry.
The rest is an error that frames share, and that hides no slip. The share is learnt."""
BENCH_SECONDS = 0.4
"""An outvoted sensor is left out for this long: wheels that slip go on slipping."""
SLIP_SPEED, LONGEST_SLIP = 0.2, 4.0
"""A change of speed that only one of wheels and accelerometer shows is a slip, and is corrected
for until the accelerometer's drift would be as large."""
FASTEST_SLIP = 3.0
"""m/s. Odometry that gains more from one frame to the next has jumped."""
SLIP_NOISE, SLIP_TURN_RATE = 0.12, 0.5
"""Of the corrected distance, over a second. In a faster turn the IMU's lever arm hides a slip."""
MAX_USABLE_DELAY = 0.25
"""A sensor whose stamps are off by less counts for less; by more, not at all."""
MOUNT_FAULT = math.radians(1.5)

# Drift that no single alignment can show, from the camera's calibration.
DRIFT_POSITION, DRIFT_ANGLE = 0.003, 0.0011
"""Over a metre's travel, growing with the root."""
DRIFT_PER_METRE = 0.02
"""Turns a deviation into the travel that is taken to bring as much."""
MAP_POSITION, MAP_ANGLE = 0.01, 0.007
"""What calibration and the map add to every pose."""
