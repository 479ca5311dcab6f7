"""A lens is read as it was written, or refused by name."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from capture_layouts import KALIBR, ORB_SLAM_2
from recordings import CAMERA, MATRIX, ROS_CALIBRATION, START, BagBuilder, make_frames

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.io.images.image_messages import calibration_from_info
from cbknn_slam_core.io.images.intrinsics import find_intrinsics
from cbknn_slam_core.io.images.rectify import Rectifier
from cbknn_slam_core.io.inputs import open_input

PINHOLE = {"fx": 50, "fy": 51, "cx": 31.5, "cy": 23.25}
NERFSTUDIO = {"fl_x": 50, "fl_y": 51, "cx": 31.5, "cy": 23.25, "w": 64, "h": 48}
OPENCV = {"camera_matrix": CAMERA.matrix.tolist()}
REALSENSE = {"fx": 50, "fy": 51, "ppx": 31.5, "ppy": 23.25}
BROWN = {"k1": 0.1, "k2": -0.2, "p1": 0.01, "p2": 0.02, "k3": 0.05}
KINECT = {
    "k1": 0.5,
    "k2": -2.6,
    "p1": 0.01,
    "p2": 0.02,
    "k3": 1.5,
    "k4": 0.3,
    "k5": -2.4,
    "k6": 1.4,
}
PRISM = KINECT | {"s1": 0.01, "s2": 0.02, "s3": -0.01, "s4": 0.03, "tau_x": 0.02, "tau_y": -0.03}
FISHEYE = {"k1": 0.05, "k2": 0.1, "k3": 0.02, "k4": 0.1}
FIVE, FOUR = list(BROWN.values()), list(FISHEYE.values())
COLUMNS, ROWS = np.meshgrid(np.arange(64, dtype="f4"), np.arange(48, dtype="f4"))
RAYS = CAMERA.backproject(COLUMNS, ROWS, np.ones_like(ROWS)).astype(float).reshape(1, -1, 3)


def assert_undoes(calibration, terms, fisheye=False, skew=0.0):
    """An image whose pixels hold their own places shows where each ray was taken from."""
    zero, terms = np.zeros(3), np.array(list(terms), float)
    model = cv2.fisheye if fisheye else cv2
    x, y = model.projectPoints(RAYS, zero, zero, np.eye(3), terms)[0].reshape(48, 64, 2).T
    expected = np.stack([50 * x + skew * y + 31.5, 51 * y + 23.25]).T
    seen = Rectifier(calibration)(np.dstack([COLUMNS, ROWS, ROWS]), ROWS)[0][..., :2]
    np.testing.assert_allclose(seen, expected.clip(0, (63, 47)), atol=0.05)


def read(folder, files):
    files = files if any("." in name for name in files) else {"camera.json": files}
    for name, content in files.items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return find_intrinsics(folder, optional=True).calibration(ROWS)


def table(fields, heading="{}\n", separator=","):
    return heading.format(separator.join(fields)) + separator.join(map(str, fields.values()))


@pytest.mark.parametrize(
    ("files", "terms"),
    [
        (PINHOLE | KINECT, KINECT.values()),
        (PINHOLE | PRISM, PRISM.values()),
        (PINHOLE | {"distortion": dict(sorted(KINECT.items()))}, KINECT.values()),
        (PINHOLE | {"K1": 0.1, "P2": [[50, 0, 31, 3]] * 3}, [0.1, 0, 0, 0]),
        (PINHOLE | {f"d{n}": term for n, term in enumerate(FIVE)}, FIVE),
        (PINHOLE | {"camera_model": "ZED 2", "distortion": None, "max_dist": 4}, [0] * 4),
        (NERFSTUDIO | {"camera_model": "FULL_OPENCV"} | KINECT, KINECT.values()),
        (NERFSTUDIO | {"distortion_params": [0.1, -0.2, 0.05, 0, 0.01, 0.02]}, FIVE),
        *((OPENCV | {name: [FIVE]}, FIVE) for name in ("dist_coeffs", "distCoeffs", "dist", "D")),
        (OPENCV | {"RadialDistortion": [0.1, -0.2, 0.05], "TangentialDistortion": FIVE[2:4]}, FIVE),
        (REALSENSE | {"model": "distortion.inverse_brown_conrady", "coeffs": FIVE}, FIVE),
        ({"camera": PINHOLE | {"distortion": FIVE}}, FIVE),
        ({"camera.csv": table(PINHOLE | PRISM)}, PRISM.values()),
        ({"camera.txt": table(BROWN | PINHOLE, "# {}\n", " ")}, FIVE),
        ({"camera.txt": "# fx cx fy cy\n50 31.5 51 23.25"}, [0] * 4),
        (
            {"camera.txt": "\n".join(f"{k}: {v}" for k, v in (PINHOLE | KINECT).items())},
            KINECT.values(),
        ),
        ({"camera_matrix.txt": MATRIX, "dist_coeffs.txt": str(FIVE)}, FIVE),
        ({"ost.yaml": ROS_CALIBRATION, "camera.json": PINHOLE | BROWN}, FIVE),
        (PINHOLE | BROWN | {"model": "D435", "type": "color", "camera_type": "RGBD"}, FIVE),
        (PINHOLE | BROWN | {"lens": {"name": "Computar 8mm", "focal_length_mm": 8}}, FIVE),
        (PINHOLE | {"distortion_removed": "yes", "depth": BROWN}, [0] * 4),
        (PINHOLE | {"calibration": BROWN}, FIVE),
        *(
            ({"cam_K.txt": MATRIX, name: str(FIVE)}, FIVE)
            for name in ("cam_D.txt", "calib_dist.txt", "distortion_color.txt", "dist_coeffs.json")
        ),
        ({"cam_K.txt": MATRIX, "cam_D.txt": str(FIVE[:4])}, FIVE[:4]),
        ({"intrinsics.json": PINHOLE, "dist_coeffs.txt": str(FIVE)}, FIVE),
        ({"K.txt": MATRIX, "RGB-D.txt": "1 rgb/1.png 1 depth/1.png"}, [0] * 4),
        ({"K.txt": MATRIX, "distortion.json": BROWN}, FIVE),
        ({"K.txt": MATRIX, "depth_dist.txt": str(FIVE), "dist_to_wall.txt": "1 2 3"}, [0] * 4),
        ({"camera_and_distortion.json": PINHOLE | BROWN}, FIVE),
        (
            {"camera.csv": "frame,fx [px],fy,cx,cy\n0,49.9,51,31.5,23.25\n1,50.1,51,31.5,23.25"},
            [0] * 4,
        ),
    ],
)
def test_a_standard_lens(tmp_path, files, terms):
    assert_undoes(read(tmp_path, files), terms)


@pytest.mark.parametrize(
    ("files", "terms"),
    [
        (NERFSTUDIO | {"camera_model": "OPENCV_FISHEYE", "p1": 0} | FISHEYE, FOUR),
        (NERFSTUDIO | {"camera_model": "OPENCV_FISHEYE"}, [0] * 4),
        (NERFSTUDIO | {"is_fisheye": True} | FISHEYE, FOUR),
        (OPENCV | {"fisheye_model": 1, "distortion_coefficients": FOUR}, FOUR),
        (PINHOLE | {"distortion": {"type": "KannalaBrandt", "coeffs": FOUR}}, FOUR),
        (REALSENSE | {"model": 5, "coeffs": [*FOUR, 0]}, FOUR),
        ({"camera.csv": table({"model": "fisheye"} | PINHOLE | FISHEYE)}, FOUR),
    ],
)
def test_a_fisheye(tmp_path, files, terms):
    assert_undoes(read(tmp_path, files), terms, fisheye=True)


@pytest.mark.parametrize(
    ("files", "name"),
    [
        (PINHOLE | KINECT | {"k7": 0.1}, "k7"),
        (PINHOLE | {"xi": 0.9}, "xi"),
        (PINHOLE | BROWN | {"model": "division"}, "division"),
        ({"intrinsics_and_distortion.txt": f"{MATRIX}\n{FIVE}"}, "found 14 numbers"),
        (PINHOLE | {"second": BROWN}, "second"),
        ({"K.txt": MATRIX, "dist_coeffs.npy": "x"}, "dist_coeffs.npy"),
        ({"K.txt": MATRIX, "dist_coeffs.pkl": "x"}, "dist_coeffs.pkl"),
        ({"K.txt": MATRIX, "zed_dist.txt": str(FIVE)}, "zed_dist.txt"),
        ({"K.txt": MATRIX, "D.txt": str(FIVE), "dist.txt": str(FOUR)}, "different lenses"),
        ({"camera.csv": "id,fx,fy,cx,cy\ncolor,50,51,31,23\ndepth,51,51,31,23"}, "color, depth"),
        ({"camera.csv": "fx,fy,cx,cy\n50,51,31,23\n58,58,31,23"}, "several cameras"),
        (PINHOLE | {"p1": 0.01}, "p1 and p2 is missing"),
        (PINHOLE | FISHEYE, "k4"),
        (PINHOLE | FISHEYE | {"model": "fisheye", "p1": 0.01}, "p1"),
        (PINHOLE | {"model": "double_sphere"}, "double_sphere"),
        (PINHOLE | {"distortion_model": "division", "D": [0.1]}, "division"),
        (PINHOLE | {"distortion_table": FIVE}, "distortion_table"),
        (PINHOLE | {"distortion": {"lambda": 0.1}}, "lambda"),
        (PINHOLE | {"dist_coeffs": [*FIVE, 0.1]}, "dist_coeffs has 6 terms"),
        (PINHOLE | {"D": FIVE, "k1": 0.3}, "k1 is given as 0.1 and"),
        (PINHOLE | {"k1": "0,1"}, "k1"),
        (NERFSTUDIO | {"camera_model": "EQUIRECTANGULAR"}, "EQUIRECTANGULAR"),
        (NERFSTUDIO | {"camera_model": "OPENCV", "k4": 0.1}, "k4"),
        (REALSENSE | {"model": 3, "coeffs": [0.9, 0, 0, 0, 0]}, "Ftheta"),
        ({"camchain.yaml": KALIBR.replace("radtan", "fov"), "K.txt": MATRIX}, "fov"),
        ({"orb.yaml": ORB_SLAM_2 + "Camera.type: Mei"}, "Mei"),
        ({"camera.csv": table(PINHOLE | {"p3": 0.1})}, "p3"),
        ({"camera.txt": "fx 50\nfy 51\ncx 31.5\ncy 23.25\nk1 #DIV/0!"}, "#DIV/0!"),
        ({"a.yaml": KALIBR, "b.yaml": KALIBR.replace("0.1,", "0.3,")}, "different intrinsics"),
    ],
)
def test_what_cannot_be_used_is_refused_by_name(tmp_path, files, name):
    with pytest.raises(InputError, match=name):
        read(tmp_path, files)


@pytest.mark.parametrize(
    ("model", "terms", "fisheye"),
    [
        ("rational_polynomial", KINECT.values(), False),
        ("plumb_bob", PRISM.values(), False),
        ("Inverse Brown Conrady", FIVE, False),
        ("Kannala Brandt4", [*FOUR, 0], True),
        ("fisheye", FOUR, True),
        ("equidistant", [0] * 4, False),  # as image_geometry takes it
    ],
)
def test_camera_info(model, terms, fisheye):
    info = BagBuilder().info(distortion=list(terms), model=model)
    assert_undoes(calibration_from_info(info), FOUR if fisheye else terms, fisheye)


def test_a_lens_saved_by_numpy(tmp_path):
    np.save(tmp_path / "dist_coeffs.npy", [FIVE])
    assert_undoes(read(tmp_path, {"camera_matrix.txt": MATRIX}), FIVE)


def test_skew(tmp_path):
    assert_undoes(read(tmp_path, {"K.txt": MATRIX.replace("50 0", "50 3")}), [0] * 4, skew=3)
    info = BagBuilder().info(distortion=FIVE)
    skewed = replace(info, k=info.k + 3 * np.eye(9)[1])
    assert_undoes(calibration_from_info(skewed), FIVE, skew=3)


def test_a_bag_with_a_lens_that_cannot_be_used(tmp_path):
    bag = BagBuilder().add_camera(make_frames(2))
    del bag.records[0]
    bag.add("/camera/color/camera_info", START, bag.info(distortion=[0.9], model="Ftheta"))
    with pytest.raises(InputError, match="camera_info: its camera model is 'Ftheta'"):
        open_input(bag.write(tmp_path))
