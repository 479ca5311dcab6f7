"""Maps for the grid's tests: depth of synthetic scenes at exact poses, with no tracker."""

from functools import cache
from types import SimpleNamespace

import numpy as np

from cbknn_slam_core.alignment.features import Features
from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.alignment.shutter import ShutterMotion
from cbknn_slam_core.backend.arrays import CPU
from cbknn_slam_core.backend.kernels import Backend, native
from cbknn_slam_core.config import GridConfig
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.scene import Scene
from cbknn_slam_core.io.synthetic.sequence import CAMERA, as_stereo_camera
from cbknn_slam_core.map.archive import Archive
from cbknn_slam_core.map.keyframe import Keyframe
from cbknn_slam_core.map.map import Map
from cbknn_slam_core.mapping.surveying import Surveyor
from cbknn_slam_core.navigation.occupancy import OccupancyMapper

SMALL = CAMERA.binned(2)
room = cache(rooms.demo_room)


def area(x0, x1, y0, y1):
    return np.mgrid[x0:x1:0.05, y0:y1:0.05].reshape(2, -1).T


def cells_at(grid, points):
    x, y = np.floor((np.asarray(points)[:, :2] - grid.origin[:2]) / grid.resolution).astype(int).T
    return grid.cells[y, x]


def base_at(x, y=0.0, z=0.0, yaw=0.0, climb=0.0):
    """T_world_base. `yaw` is in degrees, and `climb` is the slope ahead."""
    turn = se3.exp(np.r_[0, 0, 0, 0, 0, np.radians(yaw)]) @ se3.exp(np.r_[0, 0, 0, 0, -climb, 0])
    return se3.compose(turn[:3, :3], np.array([x, y, z]))


def image_of(scene, T_world_camera, seed=0):
    return as_stereo_camera(scene.view(SMALL, T_world_camera), np.random.default_rng(seed))


def depth_of(scene, T_world_camera, seed=0):
    return image_of(scene, T_world_camera, seed).depth


def points_seen(scene, T_world_camera):
    v, u = np.mgrid[: SMALL.height, : SMALL.width]
    points = SMALL.backproject(u, v, scene.view(SMALL, T_world_camera).depth).reshape(-1, 3)
    return se3.transform(T_world_camera, points).reshape(*u.shape, 3)


def reflected(scene, T_world_camera, mirror):
    """The depth of the scene as the reflection (4, 4) shows it."""
    return depth_of(scene, mirror @ T_world_camera @ np.diag([-1.0, 1, 1, 1]))[:, ::-1]


@cache
def _above_the_floor():
    return Scene([box for box in room().boxes if box.high[2] > 0.02])


def on_a_shiny_floor(T_world_camera, share):
    """This share of the room's floor gives the depth of what it reflects, in patches."""
    points = points_seen(room(), T_world_camera)
    x, y = np.floor(points[..., :2] / 0.3).astype(int).transpose(2, 0, 1) % 64
    shiny = (points[..., 2] < 0.02) & (np.random.default_rng(0).random((64, 64)) < share)[x, y]
    mirrored = reflected(_above_the_floor(), T_world_camera, np.diag([1.0, 1, -1, 1]))
    return np.where(shiny, mirrored, depth_of(room(), T_world_camera))


@cache
def room_with_a_ramp():
    """1 in 12 from x = -0.5, up to a floor 20 cm higher."""
    steps = [(-0.5 + 0.06 * n, 0.005 * (n + 1)) for n in range(40)]
    slabs = [Box((x, -0.5, 0), (x + 0.06, 0.4, z)) for x, z in steps]
    return room().with_boxes(*slabs, Box((1.9, -0.5, 0), (5.6, 0.4, 0.2)))


def base_on_the_ramp(x):
    behind, here, ahead = np.clip((x + np.array([-0.2, 0, 0.2]) + 0.5) / 12, 0, 0.2)
    return base_at(x, 0, here, climb=(ahead - behind) / 0.4)


class Surveyed:
    """`mount` is the one that is stated. Without it, the camera is hand-held."""

    def __init__(self, mount=None, wheeled=True, seed=0):
        self.map, self._mount, self._wheeled = Map(Backend(CPU), Archive(0)), mount, wheeled
        self.map.levelled = True
        self._surveyor, self._looks = Surveyor(self.map), seed

    def look(self, T_world_camera, scene=None, depth=None, kept=True, passed=()):
        self._looks += 1
        if depth is None:
            rgb, depth, _ = image_of(scene or room(), T_world_camera, self._looks)
        else:
            rgb = np.zeros((*depth.shape, 3), np.uint8)
        map = self.map
        image = Image.of(SMALL, rgb, depth.astype(np.float32), CPU)
        if kept:
            id = map.graph.add_node(T_world_camera, 0)
            map.keyframes[id] = Keyframe(id, self._looks, image, ShutterMotion(), Features.none())
            map.store.put(id, np.zeros((native.PARAMETERS, 0)))
        job = SimpleNamespace(
            deskewed=SimpleNamespace(image=image, stamp=self._looks, T_odom_camera=T_world_camera),
            passed=passed,
            frame=SimpleNamespace(T_base_camera=self._mount),
            T_ground_camera=self._mount if self._wheeled else None,
        )
        self._surveyor.note(job, max(map.keyframes), T_world_camera)
        return self

    def stare(self, T_world_camera, scene=None, depth=None, kept=True):
        """Two looks, since one neither makes an obstacle nor clears one."""
        return self.look(T_world_camera, scene, depth, kept).look(
            T_world_camera, scene, depth, False
        )

    def drive(self, poses, scene=None, depth=lambda _: None, keep_every=3):
        for n, T in enumerate(poses):
            self.look(T, scene, depth(T), kept=n % keep_every == 0)
        return self

    def grid(self):
        return OccupancyMapper(GridConfig()).update(self.map.snapshot)
