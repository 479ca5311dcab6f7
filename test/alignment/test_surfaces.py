"""A view's surfaces, and what each says of the camera's motion."""

import numpy as np
import pytest
from small_runs import SMALL

from cbknn_slam_core import Config
from cbknn_slam_core.alignment.aligner import Aligner
from cbknn_slam_core.alignment.pyramid import Image, Pyramid, without_near_rims
from cbknn_slam_core.alignment.surfaces import Surfaces
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.path import pose
from cbknn_slam_core.io.synthetic.scene import Scene

SIZE = SMALL.height, SMALL.width


def surfaces_of(backend, depth, rgb=None):
    rgb = np.full((*SIZE, 3), 128, np.uint8) if rgb is None else rgb
    image = Image.of(SMALL, rgb, depth.astype(np.float32), backend.device)
    return Surfaces(Pyramid.of_image(backend, image))


def test_what_stands_before_a_wall_intrudes_wherever_the_camera_has_gone(backend):
    wall = {surfaces_of(backend, np.full(SIZE, 3)): se3.exp(np.array([0.1, 0, 1, 0, 0, 0]))}
    depth = np.full(SIZE, 2.0)
    assert surfaces_of(backend, depth).intruders(wall) is None
    depth[40:60, 60:92], depth[8:10, 8:10], depth[80:] = 1, 1, 0
    found = surfaces_of(backend, depth).intruders(wall)
    step = SMALL.width // found.shape[1]
    depth[8:10, 8:10] = 2
    np.testing.assert_array_equal(found, depth[::step, ::step] == 1)


def test_a_view_that_is_also_seen_through_shows_no_intruder(backend):
    depth = np.full(SIZE, 3.0)
    wall = {surfaces_of(backend, depth): np.eye(4)}
    depth[:, :40] = 2
    assert surfaces_of(backend, depth).intruders(wall) is not None
    depth[:, -40:] = 4
    assert surfaces_of(backend, depth).intruders(wall) is None


@pytest.mark.parametrize("pitch", [0, 30])
def test_the_floor_is_the_surface_that_the_base_stands_on(backend, pitch):
    mount = pose((0.1, 0, 0.5), pitch=pitch)
    boxes = Box((-1, -3, -0.1), (4, 3, 0)), Box((1.4, 0, 0), (2.4, 1, 0.15))
    depth = Scene(boxes).view(SMALL, mount).depth
    surfaces = surfaces_of(backend, depth)
    on_floor = surfaces.on_floor(mount)
    assert on_floor[surfaces.sizes.argmax()] and not on_floor.all()
    assert not surfaces.on_floor(pose((0.1, 0, 0), pitch=pitch)).any()


def test_a_box_that_has_moved_disagrees_with_the_camera_and_the_room_does_not(backend):
    start, step = pose((0, -0.8, 1.3), 90, 15), se3.exp(np.array([0.02, 0, 0.03, 0, 0.01, 0]))
    views = [
        rooms.demo_room().with_boxes(Box((-0.3, y, 0), (0.3, y + 0.2, 1.7), seed=3)).view(SMALL, T)
        for y, T in ((0.2, start), (0.26, start @ step))
    ]
    keyframe, now = (surfaces_of(backend, view.depth, view.rgb) for view in views)
    noise = Aligner(backend, Config().tracking).noise()
    _, values, counts, _ = now.fit(keyframe, [step], 0.1, noise, 1.0, np.zeros((6, 6)))
    distances = np.array([x @ x for x in np.split(values, counts.cumsum()[:-1])])
    middle = np.zeros((now.camera.height, now.camera.width), bool)
    middle[len(middle) // 2, middle.shape[1] // 2] = True
    box = now.shares(middle) > 0
    assert distances[box] > 100 and now.extents[box] > 0.5
    assert np.count_nonzero(counts[~box]) >= 3 and distances[~box].max() < 15


@pytest.mark.parametrize(("metres", "masked"), [(0.33, True), (1.0, False)])
def test_the_rim_of_a_hole_is_masked_only_where_the_range_may_end(metres, masked):
    depth = np.full(SIZE, metres, np.float32)
    depth[:, 80:] = 0
    result = without_near_rims(depth)
    assert (result[:, 79] < 0).all() == masked
    np.testing.assert_array_equal(result[:, :70], depth[:, :70])
