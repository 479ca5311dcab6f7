from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from cbknn_slam_core.estimation.kalman import diagonal
from cbknn_slam_core.estimation.keyframe_graph import Loop
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.map.snapshot import MapSnapshot
from cbknn_slam_core.recognition.matching import Match
from cbknn_slam_core.recognition.verifier import PoseBelief, Verifier

SNAPSHOT = MapSnapshot(poses=np.eye(4)[None], segments=np.zeros(1, int))


def east(metres):
    return se3.exp(np.eye(6)[0] * metres)


def verdicts(places, deviation, lost=False, period=0.3, snapshot=SNAPSHOT, bare=()):
    """The camera is believed at the origin; each period, it matches at these places, of which
    some are `bare`."""
    verifier, covariance = Verifier(), deviation and diagonal(deviation, 0.01)
    fits = (
        [SimpleNamespace(T_world_camera=east(x), stats=[SimpleNamespace(inliers=1)]) for x in xs]
        for xs in places
    )
    return [
        verifier.judge(
            snapshot,
            PoseBelief(n * period, np.eye(4), covariance, lost),
            [Match(0, fit, anonymous=fit.T_world_camera[0, 3] in bare) for fit in each],
        )
        is not None
        for n, each in enumerate(fits)
    ]


def test_a_small_correction_is_taken_at_once_and_a_jump_after_half_a_second():
    assert verdicts([[0.05]], 0.01) == [True]
    assert verdicts([[1.0], [1.02], [], [0.98]], 0.5) == [False, False, False, True]
    assert verdicts([[1.0]] * 9, 0.5, period=1 / 16) == [False] * 8 + [True]


def test_keyframes_must_agree_and_follow_one_another():
    assert not any(verdicts([[1.0], [1.0], [-1.0], [1.0], [1.0]], 0.5))
    assert not any(verdicts([[1.0], [1.0], [], [], [], [], [1.0]], 0.5))


def test_a_jump_beyond_the_uncertainty_is_a_look_alike():
    assert not any(verdicts([[6.0]] * 60, 0.5, period=1))


def test_the_uncertainty_decides_between_look_alikes_and_nothing_else_does():
    assert verdicts([[1.0, 7.0]] * 3, 0.5)[-1]
    assert not any(verdicts([[1.0, 7.0]] * 9, None))
    assert verdicts([[7.0]] * 3, None) == [False, False, True]


def test_after_a_loss_half_a_minute_of_agreement_outweighs_the_uncertainty():
    assert verdicts([[6.0]] * 32, 0.5, lost=True, period=0.99) == [False] * 31 + [True]


def test_a_refuted_jump_is_not_taken_again_for_a_while():
    refuted = Loop(0, 0, east(1.0), np.eye(4), on=False)
    accepted = verdicts([[1.0]] * 110, 0.5, snapshot=replace(SNAPSHOT, loops=(refuted,)))
    assert not any(accepted[:100]) and any(accepted)


def test_a_jump_that_only_an_unseen_slip_explains_takes_longer():
    assert verdicts([[0.7]] * 10, 0.02) == [False] * 9 + [True]
    assert not any(verdicts([[1.5]] * 30, 0.02))


def test_a_bare_corner_is_believed_only_where_the_camera_is_expected():
    assert not any(verdicts([[1.0]] * 40, None, period=1, bare=[1.0]))
    assert not any(verdicts([[1.0]] * 9, 3.0, bare=[1.0]))
    assert verdicts([[1.0]] * 3, 0.5, bare=[1.0])[-1]


def test_a_bare_corner_is_no_rival_to_a_place_with_landmarks():
    assert verdicts([[1.0, 7.0]] * 3, None, bare=[7.0])[-1]
