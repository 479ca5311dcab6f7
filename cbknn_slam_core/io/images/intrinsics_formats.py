"""The names under which other programs keep a camera, brought to those of a ROS calibration."""

from typing import Any

import numpy as np

Fields = dict[str, Any]
OPENLORIS_COLOR = "d400_color_optical_frame"
_KALIBR_LENSES = {"radtan": "plumb_bob", "radial-tangential": "plumb_bob", "equi": "equidistant"}
_LENS_TERMS = ("k1", "k2", "p1", "p2", "k3")


def in_common_names(fields: Fields) -> Fields:
    """ValueError for a camera that is no pinhole; KeyError for one that is incomplete."""
    if isinstance(fields.get("camera"), dict):  # Replica's
        return {"depth_scale": fields["camera"].get("scale", 0), **fields["camera"]}
    if "Camera.fx" in fields or "Camera1.fx" in fields:
        return _orb_slam(fields)
    if isinstance(fields.get("cam0"), dict):
        return _kalibr(_color_camera(fields))
    if "intrinsics" in fields and "resolution" in fields:  # one of Kalibr's cameras, as in EuRoC
        return _kalibr(fields)
    if isinstance(fields.get(OPENLORIS_COLOR), dict):
        return _openloris(fields[OPENLORIS_COLOR])
    if "fl_x" in fields:  # Nerfstudio's
        return {"fx": fields["fl_x"], "fy": fields["fl_y"], **_with_lens(fields)}
    return _with_lens(fields)


def _orb_slam(fields: Fields) -> Fields:
    """Version 3 numbers its cameras, and version 2 does not."""
    camera = {
        name.removeprefix(prefix): value
        for prefix in ("Camera.", "Camera1.")
        for name, value in fields.items()
        if name.startswith(prefix)
    }
    factor = fields.get("RGBD.DepthMapFactor", fields.get("DepthMapFactor", 0))
    camera["depth_scale"] = factor
    if camera.get("type") == "KannalaBrandt8":
        terms = [camera[f"k{n}"] for n in range(1, 5)]
        return camera | {"D": terms, "distortion_model": "equidistant"}
    return _with_lens(camera)


def _color_camera(chain: Fields) -> Fields:
    cameras = {name: each for name, each in chain.items() if isinstance(each, dict)}
    topics = {name: str(each.get("rostopic", "")).lower() for name, each in cameras.items()}
    color = [name for name, topic in topics.items() if "color" in topic or "rgb" in topic]
    if len(chosen := color or list(cameras)) > 1:
        raise ValueError(f"any of {chosen[:8]} may be the colour camera; keep only that, as cam0")
    return cameras[chosen[0]]


def _kalibr(camera: Fields) -> Fields:
    if (kind := camera.get("camera_model", "pinhole")) != "pinhole":
        raise ValueError(f"its camera model is {kind!r:.40}; calibrate as pinhole-radtan or -equi")
    (width, height), lens = camera["resolution"], str(camera.get("distortion_model", "radtan"))
    return {
        "K": camera["intrinsics"],
        "D": camera.get("distortion_coeffs", camera.get("distortion_coefficients", [])),
        "distortion_model": _KALIBR_LENSES.get(lens, lens),
        "width": width,
        "height": height,
    }


def _openloris(camera: Fields) -> Fields:
    fx, cx, fy, cy = camera["intrinsics"]["data"]  # in an order of its own
    return camera | {"K": [fx, fy, cx, cy], "distortion_model": "plumb_bob"}


def _with_lens(fields: Fields) -> Fields:
    """Distortion terms that stand by their own names, as one list."""
    terms = np.array([fields.get(name, 0) for name in _LENS_TERMS], float)
    return {"D": terms.tolist(), **fields} if terms.any() else fields
