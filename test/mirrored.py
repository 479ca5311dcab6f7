"""Scenes with a mirror, which shows the room and the robot that looks into it."""

import numpy as np

from cbknn_slam_core.geometry import se3
from cbknn_slam_core.io.synthetic import paint
from cbknn_slam_core.io.synthetic.box import Box
from cbknn_slam_core.io.synthetic.scene import Image, Scene, pixel_rays

_REFLECTANCE = np.array([0.8, 0.85, 0.83])


def robot(mount):
    """A low base, and a mast up to the camera."""
    x, _, z = mount[:3, 3]
    dark = paint.plain((50, 52, 58))
    return Scene(
        [
            Box((-0.17, -0.17, 0.02), (0.17, 0.17, 0.15), dark),
            Box((x - 0.04, -0.015, 0.15), (x - 0.01, 0.015, z), dark),
            Box((x - 0.03, -0.045, z - 0.013), (x, 0.045, z + 0.013), dark),
        ]
    )


class Mirrored(Scene):
    """The glass runs from `right` to `left`, as seen from before it, and from the floor to 2 m.
    Without a `mount` no robot shows in it, as in the doorway to an exact mirror image."""

    def __init__(self, scene, right, left, mount=None):
        super().__init__(scene.boxes)
        self._scene, self._mount = scene, mount
        self._body = None if mount is None else robot(mount)
        self.right, self.width = np.array(right, float), np.hypot(*np.subtract(left, right))
        self.along = (left - self.right) / self.width
        self.inward = np.array([self.along[1], -self.along[0]])
        self._plane = np.r_[-self.inward, 0, self.inward @ right]

    def points(self, along, behind):
        """(N, 2), by metres from the right end and behind the glass."""
        along, behind = (each[..., None] for each in np.meshgrid(along, behind, indexing="ij"))
        return (self.right + along * self.along + behind * self.inward).reshape(-1, 2)

    def view(self, camera, T_world_camera, time=0.0):
        direct, plane = self._scene.view(camera, T_world_camera, time), self._plane
        rays = pixel_rays(camera, T_world_camera[:3, :3]).transpose(1, 2, 0)
        z = plane @ T_world_camera[:, 3] / np.maximum(-rays @ plane[:3], 1e-6)
        hits = T_world_camera[:3, 3] + rays * z[..., None]
        along = (hits[..., :2] - self.right) @ self.along
        glass = _is_before(z, direct.depth) & (hits[..., 2] < 2)
        glass &= (along > 0) & (along < self.width)
        if not glass.any():
            return direct
        T_world_image = (np.eye(4) - 2 * np.outer(plane * (1, 1, 1, 0), plane)) @ T_world_camera
        shown = self._scene.view(camera, T_world_image, time, past=plane)
        if self._body:
            own = self._body.view(camera, self._mount @ se3.inverse(T_world_camera) @ T_world_image)
            shown = _over(shown, own, _is_before(own.depth, shown.depth))
        return _over(direct, shown._replace(rgb=(shown.rgb * _REFLECTANCE).astype(np.uint8)), glass)


def _is_before(depth, other):
    """A depth of zero shows nothing."""
    return (depth > 0) & ((depth < other) | (other == 0))


def _over(below, above, where):
    masks = where[..., None], where, where
    return Image(*map(np.where, masks, above, below))
