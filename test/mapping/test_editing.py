"""Seeds, exposure and masks."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from small_runs import config, demo_frames, run
from small_views import CAMERA, START, picture

from cbknn_slam_core import Config
from cbknn_slam_core.alignment.pyramid import MASKED, Image
from cbknn_slam_core.backend.arrays import CPU
from cbknn_slam_core.map.storage.map_writer import MapWriter
from cbknn_slam_core.map.storage.saved_map import opened
from cbknn_slam_core.map.viewpoints import deskewed_images, of_keyframes
from cbknn_slam_core.mapping import thresholds
from cbknn_slam_core.mapping.editing.carving import carve
from cbknn_slam_core.mapping.editing.densify import seeds
from cbknn_slam_core.mapping.editing.exposure import gain_of
from cbknn_slam_core.rendering.types import Gaussians

MAPPING = Config().mapping
NOTHING = np.zeros((5, CAMERA.height, CAMERA.width), np.float32)


def plane(normal, rgb):
    v, u = np.mgrid[: CAMERA.height, : CAMERA.width]
    depth = 1 / (CAMERA.backproject(u, v, np.ones(u.shape)) @ normal)
    return Image.of(CAMERA, rgb, depth.astype(np.float32), CPU)


def test_seeds_lie_along_the_surface_and_stretch_down_its_slope():
    normal = np.array([0.36, -0.48, 0.8])
    image = plane(normal, picture(START, CPU).rgb)
    new = Gaussians.unpack(seeds(image, NOTHING, MAPPING))
    axes = Rotation.from_quat(np.roll(new.quats, -1, 1)).as_matrix()
    rays = new.means / np.linalg.norm(new.means, axis=1, keepdims=True)
    assert np.mean(axes[:, :, 2] @ normal > 0.999) > 0.7
    np.testing.assert_allclose((axes[:, :, 1] * rays).sum(1), 0, atol=1e-3)
    assert (new.scales[:, 0] >= new.scales[:, 1]).all()
    assert (new.scales[:, 1] > 3 * new.scales[:, 2]).all()


def test_a_plain_wall_gets_fewer_seeds_than_a_poster():
    poster = np.random.default_rng(0).integers(0, 256, (59, 81, 3), np.uint8)
    walls = (plane([0, 0, 1], rgb) for rgb in (poster, np.full_like(poster, 128)))
    many, few = (seeds(wall, NOTHING, MAPPING).shape[1] for wall in walls)
    assert many == 29 * 40 and few < 0.3 * many


def test_the_gain_follows_exposure_and_white_balance_but_not_a_new_poster():
    image, gain = picture(START, CPU), np.array([0.5, 0.6, 0.8])
    render = np.array([*(image.color / 255), image.depth, np.ones((59, 81))], np.float32)
    tinted = (image.color * np.array(gain)[:, None, None]).round().astype(np.uint8)
    tinted[:, :20, :30] = 240
    np.testing.assert_allclose(gain_of(replace(image, color=tinted), render), gain, atol=0.01)
    for unusable in (image.color // 20, np.full_like(image.color, 255)):
        assert gain_of(replace(image, color=unusable), render) is None
        grey = seeds(replace(image, color=unusable), NOTHING, MAPPING)[11:]
        assert grey.size and (grey == thresholds.UNKNOWN_COLOUR).all()


@pytest.fixture
def small_map(tmp_path):
    run(demo_frames()[:3], working_width=80)[0].save(tmp_path / "small")
    with opened(tmp_path / "small", config()) as map:
        yield map


def test_a_mask_seeds_nothing_and_carves_nothing(small_map):
    image, pose = small_map.keyframes[0].image, small_map.graph.poses[0]
    depth = image.depth + 1
    depth[:, ::2] = MASKED
    assert not carve(small_map, [0], [], replace(image, depth=depth), pose, 2)
    assert carve(small_map, [0], [], replace(image, depth=image.depth + 1), pose, 2)
    masked = replace(image, depth=np.full_like(depth, MASKED))
    assert not seeds(masked, np.zeros((5, *depth.shape), np.float32), MAPPING).size


def test_a_mask_outlasts_the_file_and_covers_the_full_image(small_map, tmp_path):
    small_map.keyframes[0].image.depth[10:20, 30:50] = MASKED
    small_map.keyframes[0] = replace(small_map.keyframes[0], outdated=True)
    MapWriter().write(tmp_path / "masked", small_map.blocks())
    with opened(tmp_path / "masked", config()) as map:
        assert map.keyframes[0].outdated and (map.keyframes[0].image.depth < 0).sum() == 200
        viewpoints = [of_keyframes(map.snapshot)[0]]
        ((_, full),) = deskewed_images(map.backend, viewpoints, config().depth)
    assert (full.depth[20:40, 60:100] < 0).all() and (full.depth[50:] >= 0).all()
