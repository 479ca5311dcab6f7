import numpy as np
from std_msgs.msg import Header
from visualization_msgs.msg import Marker

from cbknn_slam_core.estimation.pose_graph import Edge
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_ros.outputs.graph_markers import graph_message

PLACES = [[0, 0, 1], [3, 0, 1], [3, 3, 1], [0, 3, 1], [0, 0.5, 1], [9, 9, 9]]


def markers_of(*pairs):
    poses = np.array([se3.compose(np.eye(3), np.array(place, float)) for place in PLACES])
    edges = tuple(Edge(a, b, np.eye(4), np.eye(6)) for a, b in pairs)
    segments = np.array([0, 0, 0, 0, 0, 1])
    snapshot = MapSnapshot(dict.fromkeys([0, 1, 3, 4, 5]), poses, segments, edges=edges)
    return {each.ns: each for each in graph_message(snapshot, Header(frame_id="map")).markers}


def nodes(marker):
    return [PLACES.index([point.x, point.y, point.z]) for point in marker.points]


def test_loops_stand_apart_and_another_segment_is_left_out():
    markers = markers_of((0, 1), (1, 2), (0, 2), (0, 4), (4, 5))
    assert nodes(markers["keyframes"]) == [0, 1, 3, 4]
    assert nodes(markers["edges"]) == [0, 1, 1, 2, 0, 2]
    assert nodes(markers["loops"]) == [0, 4]
    assert {(each.action, each.header.frame_id) for each in markers.values()} == {
        (Marker.ADD, "map")
    }


def test_a_loop_that_is_taken_back_is_removed_from_the_view():
    assert markers_of((0, 1))["loops"].action == Marker.DELETE
