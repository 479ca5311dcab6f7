"""The thresholds of the calibration checks. Pixels are those of images about WIDTH wide."""

WIDTH = 320
VIEW_TURN = 0.12
"""Radians between the keyframes looked at. A straight move shows the same outlines again and
again, and focal lengths leave no trace in it."""
MIN_VIEWS = 8
"""Fewer prove no fault. If so many show none, the others are not looked at."""
MAX_VIEWS = 32
"""Spread over the whole run. They bound the time and the memory."""

EDGE_STEP = 0.12
"""The change of depth, as a share of it, that makes an outline."""
EDGE_POINTS = 200
"""The most outline pixels taken from a view."""
MIN_EDGE_POINTS = 800
"""Over all views; fewer can meet colour edges by chance."""
GOOD_AGREEMENT = 0.45
"""Standard deviations by which colour edges are stronger on outlines than around them."""
NEARLY_ALIGNED = 3.0
"""Pixels of displacement that a factory calibration leaves."""
MISALIGNED_RATIO = 2.0
"""How much better outlines must agree after a displacement beyond that."""

FEATURES = 400
MIN_MATCHES = 25
"""Between two views."""
MATCH_NOISE = 0.004, 0.016
"""Of a matched point across its ray and along it, as shares of its depth."""
INDEPENDENT_MATCHES = 10
"""All of a pair's matches are worth so many: the errors of depth, lens and shutter bend whole
views, and do not average out."""
PAIR_CORRELATION = 0.05
"""Between the errors of any two pairs, which come from one camera."""
MIN_PAIRS = 3
"""Fewer cannot show that one of them was matched wrongly."""
FOCAL_ERROR = 0.065
"""A smaller share is not named, however sure: an uncorrected lens may account for it."""
FOCAL_SIGMAS = 3.0
"""Standard errors by which the estimate must differ."""
