import numpy as np
import pytest

from cbknn_slam_core import Config
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.tracking.keyframe_policy import Role, choose_role
from cbknn_slam_core.tracking.state import Event, Occlusion, Phase, after, has_map_pose


@pytest.mark.parametrize(
    ("metres", "degrees", "overlap", "idle", "has_depth", "role"),
    [
        (0.09, 9, 0.6, 0.2, True, Role.ORDINARY),
        (0.11, 0, 0.9, 0.0, True, Role.KEYFRAME),
        (0.0, 11, 0.9, 0.0, True, Role.KEYFRAME),
        (0.0, 0, 0.4, 0.0, True, Role.KEYFRAME),
        (0.0, 0, 0.9, 0.4, True, Role.REFRESH),
        (0.5, 20, 0.1, 9.0, False, Role.ORDINARY),
    ],
)
def test_the_keyframe_policy(metres, degrees, overlap, idle, has_depth, role):
    moved = se3.exp(np.r_[metres, 0, 0, np.radians(degrees), 0, 0])
    assert choose_role(moved, overlap, idle, has_depth, Config().tracking) is role


@pytest.mark.parametrize("phase", [Phase.EMPTY, Phase.SEARCHING, Phase.DETACHED])
def test_only_being_placed_gives_a_map_pose(phase):
    placing = {event for event in Event if has_map_pose(after(phase, event))}
    assert placing == {Event.PLACED_IN_MAP, Event.PLACED_BY_HINT}


def test_a_hint_is_unverified_until_the_mapper_speaks():
    phase = after(Phase.SEARCHING, Event.PLACED_BY_HINT)
    assert phase is Phase.UNVERIFIED
    assert after(phase, Event.CONFIRMED) is Phase.IN_MAP
    assert after(Phase.IN_MAP, Event.DOUBTED) is Phase.UNVERIFIED


def test_an_occlusion_lingers_until_its_drift_is_taken_back():
    occlusion, sure, unsure = Occlusion(), 1e-4 * np.eye(6), 1e-2 * np.eye(6)
    steps = [(0.1, sure), (0.6, sure), (0.6, unsure), (0, unsure), (0, sure), (0, unsure)]
    verdicts = [occlusion.lingers(n, *step) for n, step in enumerate(steps)]
    assert verdicts == [False, True, True, True, False, False]
