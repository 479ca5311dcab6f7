"""The pose graph as markers: keyframes, the edges between neighbours, and loops."""

from collections.abc import Iterable

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from cbknn_slam_core.estimation.keyframe_graph import LOCAL_TRAVEL
from cbknn_slam_core.map.snapshot import MAP_SEGMENT, MapSnapshot

_STYLES = {
    "keyframes": (Marker.SPHERE_LIST, 0.06, (0.1, 0.45, 0.9)),
    "edges": (Marker.LINE_LIST, 0.01, (0.55, 0.6, 0.65)),
    "loops": (Marker.LINE_LIST, 0.02, (0.9, 0.2, 0.1)),
}
"""For each namespace: the shape, its width in metres, and its colour."""


def graph_message(snapshot: MapSnapshot, header: Header) -> MarkerArray:
    """An edge is a loop if the camera went a long way round between its ends."""
    places = snapshot.poses[:, :3, 3]
    points = [Point(x=x, y=y, z=z) for x, y, z in places.tolist()]
    pairs = np.array([(edge.a, edge.b) for edge in snapshot.edges], int).reshape(-1, 2)
    pairs = pairs[(snapshot.segments[pairs] == MAP_SEGMENT).all(1)]
    walked = np.r_[0, np.linalg.norm(np.diff(places, axis=0), axis=1).cumsum()]
    a, b = pairs.T
    detours = np.abs(walked[a] - walked[b]) - np.linalg.norm(places[a] - places[b], axis=1)
    nodes: dict[str, Iterable[int]] = {
        "keyframes": snapshot.ids(),
        "edges": pairs[detours <= LOCAL_TRAVEL].flat,
        "loops": pairs[detours > LOCAL_TRAVEL].flat,
    }
    markers = [_marker(name, [points[id] for id in ids], header) for name, ids in nodes.items()]
    return MarkerArray(markers=markers)


def _marker(name: str, points: list[Point], header: Header) -> Marker:
    shape, width, (red, green, blue) = _STYLES[name]
    scale = Vector3(x=width, y=width, z=width) if shape == Marker.SPHERE_LIST else Vector3(x=width)
    return Marker(
        header=header,
        ns=name,
        type=shape,
        action=Marker.ADD if points else Marker.DELETE,
        scale=scale,
        color=ColorRGBA(r=red, g=green, b=blue, a=1.0),
        points=points,
    )
