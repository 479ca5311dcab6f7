"""The limits by which the mapper decides. Pixels are those of the working resolution."""

from cbknn_slam_core.rendering.rasterizer import Draft

# Drafts
TRAINING_DRAFT = Draft(min_alpha=1 / 100, min_transmittance=0.003)
"""Gaussians that this draft skips are not trained, although a full render shows them."""
LOOKING_DRAFT = Draft(min_alpha=1 / 32, min_transmittance=0.05)
"""For renders that only place a keyframe, or find what the map lacks or has twice."""

# Coverage, as the silhouette of a render
THINLY_COVERED = 0.7
"""A pixel with less gets a new Gaussian, since settled ones no longer grow to close a gap."""
WELL_COVERED = 0.8
"""Where the silhouette is higher, the render's colour and depth are compared with an image's."""
SAME_SURFACE = 0.1
"""Depths within this share of one another belong to one surface."""

# Seeding
MEDIAN_ERRORS = 50
"""A surface is new if it is this many median depth errors before the map, as in the paper."""
NEW_SURFACE = 0.05
"""Or this many metres, and as many again for each metre of depth: a box against a wall counts."""
MIN_NEW_SURFACE = 0.02
"""Metres. Less is left to training, however clean the depth."""
SOLID_OPACITY = 0.9
"""Of guessed and of thinned Gaussians, which get little training."""
SEED_SIZE = 0.6
"""Standard deviation, in seed spacings. A sheet of them lets a seventh of the light through."""
SEED_THICKNESS = 0.15
"""Across the surface, as a share of the size. Spheres blur a surface that is seen aslant."""
MAX_STRETCH = 3.0
"""Along a slanted surface, in sizes. Steeper slopes are mostly noise or edges."""
MAX_SETBACK = 0.03
"""Of a seed's distance: how far behind a slanted surface it may be put."""
MAX_BEND = 0.03
"""Of the inverse depth, between the slopes on a seed's two sides. More is an edge."""
PLAIN_CONTRAST = 30
"""Of 255, over four seeds' breadth. Less needs only a quarter of the seeds."""

# Exposure
DARK = 20
"""Of 255. Darker pixels are mostly the sensor's noise."""
MIN_LIT_SHARE = 0.03
"""Of the pixels. An image with fewer that are not dark shows only lamps and signs."""
CLIPPED = 250
"""Of 255. A brighter pixel says only that its surface is at least so bright."""
MAX_CLIPPED_SHARE = 0.75
"""Of the pixels. An image with more is saturated."""
MIN_GAIN = 0.2
"""An image that is darker than this share of the map has lost its light, not changed exposure."""
MAX_GAIN = 3.0
"""Past it, the map was made in poor light, and a well exposed image brightens it."""
SAME_EXPOSURE = 0.3
"""The logarithm of a gain. An image past it leaves the map's brightness as it is."""
ANCHOR_SHARE = 0.3
"""Of a smaller gain's logarithm, the part that the map is asked to take up."""
SEED_GAIN_SHARE = 0.7
"""Of the exposure's logarithm, this much is taken out of a seed's colour. With all of it, a walk
into a brighter room would take colours past white."""
UNKNOWN_COLOUR = 0.5
"""The grey of what has been seen only in the dark."""

# Training
DETAIL_PIXELS = 2
"""Between the pixels whose errors `mapping.detail_weight` compares: about a seed's breadth."""
BLURRING_SPEED = 2.0
"""Metres or radians a second, at which an image counts half."""
MIN_OPACITY = 0.05
"""Fainter Gaussians are pruned, as in the paper."""
MAX_FOOTPRINT = 0.25
"""A Gaussian's largest scale over its distance. Larger ones are pruned."""
LIFE = 400
"""Steps over which a Gaussian's rates fall to nothing. Adam's steps do not shrink with the error,
so at a steady rate noise would walk every shape away, until it is pruned or carved."""
SETTLED_COLOUR_RATE = 0.25
"""The share of its rate that colour keeps, to follow a new poster. Colour has one best value."""
REPLAYS = 10
"""A kept keyframe is trained on at most this many times `mapping.steps`. More fits its noise."""

# Change
FREE_MARGIN = 0.05, 0.02
"""Metres, and metres for each square metre of depth: how far a measured depth may be off."""
EDGE_SLACK = 0.012
"""Radians by which a pose or a depth edge may be off."""
COARSE = 3.5
"""A Gaussian this many times a seed's size was made from afar, and gives way to finer ones.
Training grows none so large, or it would carve its own work away."""
MIN_CARVED = 0.002
"""Fewer removals than this, a pixel, are stray Gaussians, and not a change of the scene."""
VIEWS_TO_FORGET = 2
"""Later views that must see through a keyframe's surface before the mesh leaves it out."""
NEW_COLOUR = 0.1
"""Of a colour's range. A region that changes by more has changed, and is not just noisy."""
CHANGE_CELLS = 2
"""The side, in cells of four pixels, of the least region that an outdated image has masked."""
PASSER_WIDTH = 1 / 16
"""Of an image. A wider region that lies before the map shows something that passed."""
ARRIVAL_SHARE = 0.3
"""Of a new surface. A keyframe that saw through so much of it was taken before it came."""
JOBS_TO_REST = 40
"""Still frames without a change, after which the map is left alone: 12 s."""

# The last pass
LAST_RATE = 2.4
"""Times the mapper's rates at its start. They fall to nothing at its end."""
LAST_FACTORS = {
    "mean_rate": 0.8,
    "scale_rate": 1.7,
    "opacity_rate": 1.4,
    "color_rate": 0.7,
    "detail_weight": 1.5,
    "depth_weight": 1.6,
}
"""On the mapper's settings. Seeds start nearer to their best colour than to their best size."""
LAST_DECAYS = 0.0, 0.9
"""Of Adam's moments. The views are shuffled, so momentum would only carry errors over."""
MIN_SAMPLED_SIDE = 80
"""The last pass takes every second row and column only if this many pixels a side remain."""
LAST_GROWTH = 6.0
"""Pixels. The last pass grows no Gaussian larger, since no view would check most of it."""
FEW_STEPS, EXTRA_ROUNDS = 360, 4
"""A last pass of fewer steps is quick, and gets up to so many rounds more."""
REVISIT = 15
"""Keyframes. One that comes so much later and shows the same surface has mapped it again."""
MIN_SIZE = 0.45
"""Pixels. Every splat is widened by about this much, so training cannot tell thinner ones apart;
but in a larger or nearer image they would show as needles."""
SIGHT = 15.0
"""Metres. The Gaussians of farther keyframes are left out of a view."""
TURNED_AWAY = -0.5
"""A keyframe behind the camera is left out of a view too, if the cosine between their optical
axes is below this."""

# Guessing depth
GUESS_SPACING = 4
"""Pixels between guesses."""
GUESS_RANGE = 0.4, 12.0
"""Metres. Nearer things would have hit the camera, and farther ones hardly move in it."""
GUESS_CLEARANCE = 0.3
"""Of its distance: how near a guess may be to any keyframe's camera."""
WITNESSES = 6
"""Other keyframes that are asked."""
TURN_METRES = 3.0
"""In choosing them, a radian between their axes counts as this much distance."""
WRONG_COLOUR = 0.2
"""Of a colour's range. Where the map differs by more, it shows what lies behind the hole."""
MAX_MISMATCH = 0.2
"""Of a colour's range: what one view can hold against a depth, since it may be occluded."""
UNSEEN_MISMATCH = 0.1
"""What is held against a depth that no other view checks."""
CONVINCING = 0.1
"""A guess hides measured Gaussians only at a lower cost than this."""
FREE_SPACE_COST = 0.2
"""Of a depth at which the neighbouring pixels were seen through."""
GUESS_PRIOR = 0.04
"""The cost of a factor of e between a guess and the depth around its hole."""

# Merging and thinning
DOUBLED_SILHOUETTE = 0.9
"""The younger copy of a surface is removed only where the older one's silhouette exceeds this."""
DOUBLED_MARGIN = 0.03
"""Metres, and as many again for each metre of depth, between two copies of one surface."""
MAX_THINNING = 2
"""Halvings of a keyframe before it is forgotten."""
MIN_FOCAL_LENGTH = 100
"""Pixels. An image is not halved below what relocalisation needs."""

# The paper's pose refinement
POSE_SILHOUETTE = 0.99
"""Its loss counts only pixels that the map covers more."""
