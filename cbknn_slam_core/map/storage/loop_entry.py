"""loops.json: the loops that are still open or were switched off. A map with none has no entry."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from cbknn_slam_core.estimation.keyframe_graph import KeyframeGraph, Loop
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.map.storage.map_manifest import Index, Record

LOOPS = "loops.json"
Pose = Annotated[list[float], Field(min_length=16, max_length=16)]
Metres = Annotated[float, Field(ge=0)]


class LoopRecord(Record):
    old: Index
    young: Index
    measured: Pose
    believed: Pose
    joined: tuple[Index, Index] | None
    on: bool
    support: Metres
    against: Metres | None
    edges: list[Annotated[int, Field(ge=0)]]


class LoopsRecord(Record):
    loops: list[LoopRecord]


def packed(snapshot: MapSnapshot) -> bytes | None:
    if not snapshot.loops:
        return None
    edges: dict[int | None, list[int]] = {}
    for index, edge in enumerate(snapshot.edges):
        edges.setdefault(edge.loop, []).append(index)
    records = [
        LoopRecord(
            old=loop.old,
            young=loop.young,
            measured=loop.T_old_young.ravel().tolist(),
            believed=loop.T_old_believed.ravel().tolist(),
            joined=loop.joined,
            on=loop.on,
            support=loop.support,
            against=loop.against,
            edges=edges.get(loop.young, []),
        )
        for loop in snapshot.loops
    ]
    return LoopsRecord(loops=records).model_dump_json().encode()


def unpack(text: bytes, graph: KeyframeGraph) -> None:
    """Into a graph that has its nodes and edges."""
    for x in LoopsRecord.model_validate_json(text).loops:
        last_node = max(x.old, x.young, x.joined[0] if x.joined else 0)
        if last_node >= len(graph.poses) or max(x.edges, default=-1) >= len(graph.edges):
            raise ValueError(f"{LOOPS} refers to a keyframe or an edge that the map does not have")
        taken = x.young in graph.loops or any(graph.edges[n].loop is not None for n in x.edges)
        if taken or x.on != bool(x.edges):
            raise ValueError(f"{LOOPS} holds an impossible loop")
        measured, believed = se3.checked(np.reshape([x.measured, x.believed], (2, 4, 4)), many=True)
        graph.loops[x.young] = Loop(
            x.old, x.young, measured, believed, x.joined, x.on, x.support, x.against
        )
        for index in x.edges:
            graph.edges[index] = replace(graph.edges[index], loop=x.young)
