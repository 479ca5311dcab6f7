"""Small, odd-sized pictures of the demo room, for the tests of single kernels."""

from cbknn_slam_core import Camera
from cbknn_slam_core.alignment.pyramid import Image
from cbknn_slam_core.io.synthetic import rooms
from cbknn_slam_core.io.synthetic.path import pose

CAMERA = Camera(65.0, 66.0, 40.2, 29.1, 81, 59)
START = pose((0, -0.4, 1.3), yaw=100, pitch=18)
ROOM = rooms.demo_room()


def picture(T_world_camera, device, camera=CAMERA):
    view = ROOM.view(camera, T_world_camera)
    return Image.of(camera, view.rgb, view.depth, device)
