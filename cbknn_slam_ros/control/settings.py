"""The node's own parameters. Every setting of the core is a parameter too."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import field_validator, model_validator
from pydantic.fields import FieldInfo

from cbknn_slam_core.config import PRESETS, Config, Section, setting, settings
from cbknn_slam_core.viewer.server import HOST, MAX_PORT, PORT

CAMERA_LINK = "camera_link"
CORE_DEFAULTS = {"schedule": "live"}
"""Where the node differs from the command line."""
LIVE_SECTIONS = ("grid", "depth")
"""The core's settings that can be changed while the node runs. All of them are numbers."""


class NodeSettings(Section):
    map_frame: str = setting("map", "The level world frame. It jumps when a loop closes.")
    odom_frame: str = setting("odom", "The frame that drifts but never jumps.")
    base_frame: str = setting(CAMERA_LINK, "The frame whose pose is published: the robot's root.")
    odometry: Literal["auto", "visual", "external"] = setting(
        "auto",
        "`external` reads the robot's odom→base from TF, and `visual` publishes it. `auto` is "
        "`external` once TF has it.",
    )
    publish_tf: bool = setting(True, "Whether to publish on `/tf` at all.")
    transform_tolerance: float = setting(0.2, "Seconds by which map→odom is post-dated.", 0.0, 2.0)

    map_path: str = setting("", "The map file: loaded at start if it exists, and kept up to date.")
    save_period: float = setting(60.0, "Seconds between saves of a changing map.", 1.0, 86400.0)
    localization_only: bool = setting(False, "Track in the map without changing it.")
    preset: str = setting("realtime", f"The core's defaults: `{'`, `'.join(PRESETS)}`.")

    rgb_topic: str = setting("rgb/image", "The colour images.")
    depth_topic: str = setting("depth/image", "The depth images, aligned to colour.")
    camera_info_topic: str = setting("rgb/camera_info", "The colour camera's calibration.")
    imu_topic: str = setting("imu", "Optional: a gyro and an accelerometer.")
    rgb_compressed: bool = setting(False, "The colour topic is a CompressedImage.")
    depth_compressed: bool = setting(False, "The depth topic is a CompressedImage.")
    qos: Literal["auto", "reliable", "best_effort"] = setting(
        "auto", "The reliability of the camera subscriptions; `auto` follows the publisher."
    )
    sync_slop: float = setting(
        0.0, "Most seconds between the stamps of a pair; 0 follows the frame rate.", 0.0, 0.5
    )
    rectified: bool = setting(False, "The images are undistorted already: use P, not K and D.")
    depth_scale: float = setting(
        0.0, "Depth units per metre; 0 takes integers as mm and floats as m.", 0.0, 1e6
    )
    assume_aligned: bool = setting(False, "Accept depth whose frame is not the colour image's.")
    image_axes: Literal["auto", "optical", "link"] = setting(
        "auto", "Whether the images' frame has z ahead (`optical`) or x ahead (`link`)."
    )
    mask_path: str = setting("", "An image that is black where the camera sees the robot itself.")

    viewer: bool = setting(False, "Show the map in a browser; needs viser.")
    viewer_host: str = setting(HOST, "Where the viewer listens. It has no password.")
    viewer_port: int = setting(PORT, "The viewer's port, or the next free one.", 0, MAX_PORT)

    map_period: float = setting(1.0, "Seconds between updates of cloud, path and grid.", 0.1, 600.0)
    max_cloud_points: int = setting(200_000, "`slam/gaussians` is thinned to this.", 100, 5_000_000)

    @field_validator("map_frame", "odom_frame", "base_frame")
    @classmethod
    def _as_tf_has_it(cls, frame: str) -> str:
        if not frame.lstrip("/"):
            raise ValueError("a frame needs a name")
        return frame.lstrip("/")

    @model_validator(mode="after")
    def _distinct_frames(self) -> "NodeSettings":
        if len({self.map_frame, self.odom_frame, self.base_frame}) < 3:
            raise ValueError("map_frame, odom_frame and base_frame must all differ")
        return self


def parameter_fields() -> dict[str, FieldInfo]:
    return settings(NodeSettings) | settings()


def is_live(name: str) -> bool:
    return name in ("map_path", "localization_only") or name.rpartition(".")[0] in LIVE_SECTIONS


def resolve(values: Mapping[str, Any]) -> tuple[NodeSettings, Config]:
    """Both sets of settings from values by dotted name. InputError names a bad one."""
    own = settings(NodeSettings)
    node = NodeSettings().updated({name: values[name] for name in values.keys() & own.keys()})
    core = {name: value for name, value in values.items() if name not in own}
    return node, Config.preset(node.preset).updated(CORE_DEFAULTS | core)


def limits(field: FieldInfo) -> tuple[Any, Any] | None:
    bounds = {k: getattr(m, k) for m in field.metadata for k in ("ge", "le") if hasattr(m, k)}
    return (bounds["ge"], bounds["le"]) if len(bounds) == 2 else None
