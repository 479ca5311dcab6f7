"""The names under which other programs keep a camera, brought to those of a ROS calibration."""

from typing import Any

from cbknn_slam_core.io.lenses.models import known_model, unusable_model

Fields = dict[str, Any]
OPENLORIS_COLOR = "d400_color_optical_frame"
_NERFSTUDIO_TERMS = ("k1", "k2", "k3", "k4", "p1", "p2")
_REALSENSE_MODELS = {"0": "None", "3": "Ftheta", "5": "Kannala Brandt4"} | dict.fromkeys(
    "124", "Brown Conrady"
)
"""By the numbers of the SDK's enumeration."""


def in_common_names(fields: Fields) -> Fields:
    """UnusableLens for a camera that is no pinhole; KeyError for one that is incomplete."""
    if isinstance(fields.get("camera"), dict):  # Replica's
        return {**fields, "depth_scale": fields["camera"].get("scale", 0), **fields["camera"]}
    if "Camera.fx" in fields or "Camera1.fx" in fields:
        return _orb_slam(fields)
    if isinstance(fields.get("cam0"), dict):
        return _kalibr(_color_camera(fields))
    if "intrinsics" in fields and "resolution" in fields:  # one of Kalibr's cameras, as in EuRoC
        return _kalibr(fields)
    if isinstance(fields.get(OPENLORIS_COLOR), dict):
        return _openloris(fields[OPENLORIS_COLOR])
    if "fl_x" in fields:
        return _nerfstudio(fields)
    if "ppx" in fields and str(fields.get("model")) in _REALSENSE_MODELS:
        return fields | {"model": _REALSENSE_MODELS[str(fields["model"])]}
    return fields


def _check_model(name: object) -> None:
    """For a field that can only name a model, and never a product."""
    if not known_model(str(name)):
        raise unusable_model(str(name))


def _nerfstudio(fields: Fields) -> Fields:
    _check_model(fields.get("camera_model", ""))
    camera = {"fx": fields["fl_x"], "fy": fields["fl_y"], **fields}
    if len(camera.get("distortion_params", ())) == len(_NERFSTUDIO_TERMS):
        camera.update(zip(_NERFSTUDIO_TERMS, camera.pop("distortion_params"), strict=True))
    return camera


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
    _check_model(camera.get("type", ""))
    return camera


def _color_camera(chain: Fields) -> Fields:
    cameras = {name: each for name, each in chain.items() if isinstance(each, dict)}
    topics = {name: str(each.get("rostopic", "")).lower() for name, each in cameras.items()}
    color = [name for name, topic in topics.items() if "color" in topic or "rgb" in topic]
    if len(chosen := color or list(cameras)) > 1:
        raise ValueError(f"any of {chosen[:8]} may be the colour camera; keep only that, as cam0")
    return cameras[chosen[0]]


def _kalibr(camera: Fields) -> Fields:
    _check_model(camera.get("camera_model", ""))
    width, height = camera["resolution"]
    return camera | {"K": camera["intrinsics"], "width": width, "height": height}


def _openloris(camera: Fields) -> Fields:
    fx, cx, fy, cy = camera["intrinsics"]["data"]  # in an order of its own
    return camera | {"K": [fx, fy, cx, cy]}
