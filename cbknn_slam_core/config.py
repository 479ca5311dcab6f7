"""Typed settings and presets. The grid's are in navigation/, and the node has more of its own."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo

from cbknn_slam_core.errors import InputError

MAX_NEIGHBOURS = 16
WORKING_WIDTH = {"cpu": 320, "cuda": 640}
MAPPING_STEPS = {"cpu": 2, "cuda": 6}

_S = TypeVar("_S", bound="Section")


def setting(default: Any, description: str, low: Any = None, high: Any = None) -> Any:
    return Field(default, description=description, ge=low, le=high)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, validate_assignment=True)

    def updated(self: _S, changes: Mapping[str, Any]) -> _S:
        """A copy with these changes, by dotted name or nested. InputError names a bad one."""
        values, known = self.model_dump(), settings(type(self))
        given: dict[str, Any] = {}
        for name, value in _flatten(changes):
            if name in given and given[name] != value:
                raise InputError(f"{name} is given twice, as {given[name]} and {value}; keep one")
            given[name] = value
            if name not in known:
                nearest = nearest_name(name, known)
                raise InputError(f"unknown setting {name!r}; the nearest is {nearest!r}")
            section, _, key = name.rpartition(".")
            (values[section] if section else values)[key] = value
        try:
            return type(self)(**values)
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))
            culprit = f" {name}={first['input']!r}" if name in known else ""
            raise InputError(f"bad setting{culprit}: {first['msg']}") from None

    def flat(self) -> dict[str, Any]:
        """Every value by its dotted name."""
        return dict(_flatten(self.model_dump()))


class DepthConfig(Section):
    min: float = setting(0.05, "Nearer depth is ignored, in metres.", 0.02, 10.0)
    max: float = setting(6.0, "Farther depth is ignored, in metres.", 0.2, 60.0)

    @model_validator(mode="after")
    def _ordered(self) -> "DepthConfig":
        if self.min >= self.max:
            raise ValueError("depth.min must be less than depth.max")
        return self


class SmoothingConfig(Section):
    position: bool = setting(True, "CB-KNN moves each pixel's neighbours toward their centroid.")
    color: bool = setting(True, "CB-KNN gives each pixel's neighbours their mean colour.")
    k0: int = setting(
        8, "Neighbours per pixel: 8 for real sensors, 5 for clean data.", 1, MAX_NEIGHBOURS
    )
    alpha: float = setting(0.2, "How far position smoothing moves a centre, in pixels.", 0.0, 1.0)
    beta: float = setting(0.3, "How fast K grows with motion where the map is sparse.", 0.0, 10.0)


class TrackingConfig(Section):
    intensity_noise: float = setting(
        0.03, "Deviation of an intensity, which runs to 1.", 1e-3, 10.0
    )
    depth_noise: float = setting(0.015, "Deviation of a depth of one metre, in metres.", 1e-4, 10.0)
    iterations: int = setting(1, "Gauss-Newton steps on the finest level, at most.", 1, 100)
    map_weight: float = setting(
        0.05,
        "Weight of the map's render beside a keyframe's. Splats draw noisy surfaces too near.",
        0.01,
        100.0,
    )
    keyframe_distance: float = setting(0.1, "Metres of motion that make a keyframe.", 0.0, 10.0)
    keyframe_angle: float = setting(10.0, "Degrees of rotation that make a keyframe.", 0.0, 90.0)
    rolling_shutter: bool = setting(
        True, "Estimate the shutters' readout times and the depth's delay, and undo them."
    )


class SensorConfig(Section):
    """Each is the least noise that is assumed. A sensor that shows more counts for less."""

    wheel_noise: float = setting(
        0.006, "Odometry's random error over a metre, in metres and in radians.", 1e-4, 1.0
    )
    wheel_turn_noise: float = setting(
        0.01, "Odometry's random error over a turn of one radian, in radians.", 1e-4, 1.0
    )
    gyro_noise: float = setting(5e-4, "The gyro's noise density, in rad/s/√Hz.", 1e-6, 1.0)
    accelerometer_noise: float = setting(
        0.01, "The accelerometer's noise density, with vibration, in m/s²/√Hz.", 1e-4, 10.0
    )


class MappingConfig(Section):
    steps: int = setting(
        -1,
        "Adam steps for each keyframe; -1 means 6 on a card and 2 on the CPU, or there 1 in "
        "lockstep if `final_steps` follow. `run` then takes none, unless the camera stands still.",
        -1,
        10_000,
    )
    final_steps: int = setting(
        2,
        "Adam steps for each kept keyframe when a run ends; a small map gets up to 4 more.",
        0,
        10_000,
    )
    follow_changes: bool = setting(
        True, "Remove what later depth sees through, and add what appears a little before the map."
    )
    smoothed_training: bool = setting(False, "Optimise the map through CB-KNN renders too.")
    pose_solver: Literal["gauss_newton", "gradient_descent"] = setting(
        "gauss_newton", "Refine a keyframe's pose against one render, or through the rasterizer."
    )
    pose_steps: int = setting(40, "Steps of `gradient_descent` for each keyframe.", 1, 10_000)
    lag: int = setting(5, "Frames until the mapper's answer takes effect, in lockstep.", 1, 30)
    seed_spacing: int = setting(2, "Pixels between new Gaussians.", 1, 16)
    seed_opacity: float = setting(
        0.75, "Of new Gaussians. With more, the nearest of them hide their neighbours.", 0.5, 0.99
    )
    keep_overlap: float = setting(
        0.8, "A keyframe is kept if no kept one covers this share of its view.", 0.1, 0.99
    )
    color_weight: float = setting(0.9, "Weight of colour in the loss.", 0.0, 100.0)
    detail_weight: float = setting(
        0.75, "Weight of the colour error's differences between nearby pixels.", 0.0, 10.0
    )
    depth_weight: float = setting(
        4.0, "Weight of depth, over 1 + its metres: the farther, the noisier.", 0.01, 100.0
    )
    cover_weight: float = setting(
        0.25, "Of a missing silhouette, beside depth's. 0 gives the paper's loss.", 0.0, 10.0
    )
    color_knee: float = setting(0.15, "Smaller colour errors count squared.", 1e-6, 1.0)
    depth_knee: float = setting(0.02, "Smaller depth errors count squared, in metres.", 1e-6, 1.0)
    mean_rate: float = setting(1e-3, "Adam's rate for positions, in metres.", 0.0, 1.0)
    scale_rate: float = setting(0.045, "Adam's rate for the logarithms of scales.", 0.0, 1.0)
    rotation_rate: float = setting(0.03, "Adam's rate for quaternions.", 0.0, 1.0)
    opacity_rate: float = setting(0.15, "Adam's rate for the logits of opacities.", 0.0, 1.0)
    color_rate: float = setting(0.02, "Adam's rate for colours.", 0.0, 1.0)
    memory_budget: float = setting(
        2048.0, "Megabytes for the map. Past it, the parts least recently seen are thinned.", 8, 1e6
    )
    disk_budget: float = setting(
        2048.0, "Megabytes of temporary disk for full-size keyframes, which `refine` uses.", 0, 1e6
    )


class LoopConfig(Section):
    enabled: bool = setting(True, "Recognise places, and close loops.")
    links: int = setting(3, "Earlier keyframes that a kept one is aligned with, at most.", 0, 32)
    realign: bool = setting(
        False, "When a run ends, align the keyframes again, with the shutter known by then."
    )


class GridConfig(Section):
    resolution: float = setting(0.05, "The side of a cell, in metres.", 0.02, 1.0)
    min_height: float = setting(0.08, "Lower things are floor, in metres above it.", 0.01, 5.0)
    max_height: float = setting(1.5, "The robot passes under higher things, in metres.", 0.05, 10.0)
    max_range: float = setting(4.0, "Farther depth neither marks nor clears, in metres.", 0.5, 10.0)

    @model_validator(mode="after")
    def _ordered(self) -> "GridConfig":
        if self.min_height >= self.max_height:
            raise ValueError("grid.min_height must be less than grid.max_height")
        return self


class RefineConfig(Section):
    steps: int = setting(7000, "Adam steps of the `refine` command.", 1, 10_000_000)
    poses: bool = setting(True, "`refine` adjusts the poses too.")
    exposure: bool = setting(True, "`refine` fits each view's exposure.")


class Config(Section):
    device: Literal["auto", "cpu", "cuda"] = setting("auto", "The back end.")
    schedule: Literal["lockstep", "live"] = setting(
        "lockstep", "`lockstep` is repeatable; under `live` the tracker never waits for the mapper."
    )
    threads: int = setting(0, "CPU threads to use; 0 means every core, up to 8.", 0, 256)
    seed: int = setting(0, "Seeds the mapper's choice of keyframes to train on.", 0, 2**31 - 1)
    working_width: int = setting(
        0,
        "Images are binned by a whole factor to about as many pixels as a 4:3 image of this "
        "width; 0 means 320 on the CPU and 640 on a card.",
        0,
        8192,
    )
    scored_views: int = setting(
        30, "`run` scores every 5th frame, thinned evenly to so many.", 1, 10_000
    )
    planar: bool = setting(
        False,
        "The camera rides on a wheeled base, even if no odometry shows it. The node then "
        "publishes poses without height, roll or pitch.",
    )
    depth: DepthConfig = Field(default_factory=DepthConfig)
    smoothing: SmoothingConfig = Field(default_factory=SmoothingConfig)
    tracking: TrackingConfig = Field(default_factory=TrackingConfig)
    sensors: SensorConfig = Field(default_factory=SensorConfig)
    mapping: MappingConfig = Field(default_factory=MappingConfig)
    loop: LoopConfig = Field(default_factory=LoopConfig)
    grid: GridConfig = Field(default_factory=GridConfig)
    refine: RefineConfig = Field(default_factory=RefineConfig)

    @classmethod
    def preset(cls, name: str) -> "Config":
        if name not in PRESETS:
            raise InputError(f"unknown preset {name!r}; choose from {', '.join(PRESETS)}")
        return cls().updated(PRESETS[name])

    def suited_to(self, device: str, finishing: bool = False) -> "Config":
        """A copy for this back end, with the choices that were left to it made. `finishing`
        promises a last pass."""
        steps, usual = self.mapping.steps, MAPPING_STEPS[device]
        if device == "cpu" and self.schedule == "lockstep" and self.mapping.final_steps:
            usual = 0 if finishing else 1  # the last pass does as well alone, with the final poses
        return self.updated(
            {
                "working_width": self.working_width or WORKING_WIDTH[device],
                "mapping.steps": usual if steps < 0 else steps,
            }
        )


_CLOSE_TRACKING = {"iterations": 2, "keyframe_distance": 0.05, "keyframe_angle": 5.0}
PRESETS: dict[str, dict[str, Any]] = {
    "realtime": {},
    "quality": {
        "working_width": 640,
        "scored_views": 200,
        "tracking": _CLOSE_TRACKING,
        "mapping": {"steps": 10, "final_steps": 10, "lag": 3},
        "loop": {"realign": True},
    },
    "paper": {
        "scored_views": 200,
        "mapping": {
            "pose_solver": "gradient_descent",
            "smoothed_training": True,
            "seed_spacing": 1,
            "seed_opacity": 0.9,
            "steps": 30,
            "final_steps": 0,
            "lag": 3,
            "color_weight": 0.6,
            "detail_weight": 0.0,
            "depth_weight": 1.0,
            "cover_weight": 0.0,
            "color_knee": 1e-6,
            "depth_knee": 1e-6,
            "mean_rate": 5e-4,
            "scale_rate": 0.02,
            "rotation_rate": 0.01,
            "opacity_rate": 0.05,
            "follow_changes": False,
        },
        "tracking": _CLOSE_TRACKING | {"rolling_shutter": False},
        "loop": {"enabled": False, "links": 0},
        "smoothing": {"alpha": 0.2},
    },
}
SYNTHETIC_SETTINGS = {"smoothing.k0": 5}
"""For rendered data, whose noise is less than a real sensor's."""


def settings(model: type[BaseModel] = Config, prefix: str = "") -> dict[str, FieldInfo]:
    """Every setting's type, default, range and description, by its dotted name."""
    found: dict[str, FieldInfo] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            found |= settings(field.annotation, f"{prefix}{name}.")
        else:
            found[prefix + name] = field
    return found


def nearest_name(misspelt: str, known: Iterable[str]) -> str:
    return difflib.get_close_matches(misspelt, known, n=1, cutoff=0)[0]


def _flatten(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
