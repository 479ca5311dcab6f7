"""map.json, the table of contents of a map file. docs/map-format.md describes it."""

from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from cbknn_slam_core.frame import MAX_DEPTH_LAG
from cbknn_slam_core.map.survey import MAX_GLANCES

FORMAT, VERSION = "cbknn-map", 2
MANIFEST = "map.json"
MAX_NODES = 1_000_000
EDGE = np.dtype([("T_a_b", "<f8", (4, 4)), ("information", "<f8", (6, 6)), ("travel", "<f8")])
EDGES_AN_ENTRY = 256

Index = Annotated[int, Field(ge=0, lt=MAX_NODES)]
Seconds = Annotated[float, Field(ge=-MAX_DEPTH_LAG, le=MAX_DEPTH_LAG)]
Speed = Annotated[float, Field(ge=-1e15, le=1e15)]
Lens = tuple[float, float, float, float, int, int]
"""fx, fy, cx, cy, width, height."""
Order = Annotated[int, Field(ge=0, lt=2**30)]
Plane = tuple[float, float, float, Annotated[float, Field(ge=-1e3, le=1e3)]]


def edges_name(first: int) -> str:
    return f"edges_{first}.f64" if first else "edges.f64"


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Header(BaseModel):
    """The part that every version will have."""

    format: str
    version: int


class GlanceRecord(Record):
    order: Order
    floor: Plane | None
    camera: Lens
    pose: Annotated[list[float], Field(min_length=16, max_length=16)]


class SurveyRecord(Record):
    order: Order
    floor: Plane | None
    glances: Annotated[list[GlanceRecord], Field(max_length=MAX_GLANCES)]


class KeyframeRecord(Record):
    id: Index
    stamp: float
    camera: Lens
    original_camera: Lens | None
    velocity: tuple[Speed, Speed, Speed, Speed, Speed, Speed]
    timing: tuple[Seconds, Seconds, Seconds]
    depth_lag: Seconds
    thinning: Annotated[int, Field(ge=0, le=16)]
    surveyed: bool = False
    guessed: bool = False
    masked: bool = False
    outdated: bool = False


class Manifest(Record, Header):
    levelled: bool
    segments: Annotated[list[Index], Field(max_length=MAX_NODES)]
    edges: list[tuple[Index, Index]]
    keyframes: list[KeyframeRecord]

    @model_validator(mode="after")
    def _refers_to_its_own_nodes(self) -> "Manifest":
        ids = [keyframe.id for keyframe in self.keyframes]
        if max([*ids, *map(max, self.edges)], default=-1) >= len(self.segments):
            raise ValueError("it refers to a keyframe that it does not have")
        if len(set(ids)) < len(ids) or any(a == b for a, b in self.edges):
            raise ValueError("it names a keyframe twice")
        return self
