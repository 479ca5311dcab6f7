import pytest

from cbknn_slam_core.mapping.keyframe_context import Agreement
from cbknn_slam_core.mapping.trust import Basis, Trust
from cbknn_slam_core.tracking.handover import Standing


def standings(trust, agreement, count, seconds=0.3, travel=0.0, has_odometry=True):
    result = []
    for _ in range(count):
        trust.note(agreement, seconds, travel)
        result.append(trust.standing(agreement, has_odometry))
    return result


@pytest.mark.parametrize("period", [0.05, 0.3])
def test_a_poor_fit_of_unbroken_tracking_is_a_changed_scene_after_a_second_at_any_rate(period):
    seen = standings(Trust(), Agreement.WEAK, 40, period)
    assert seen[0] is Standing.UNVERIFIED and 0.8 < period * seen.index(Standing.UNSEEN) < 1


@pytest.mark.parametrize(("has_odometry", "travel"), [(True, 0.1), (False, 0.0)])
def test_after_a_gap_the_same_fit_edits_nothing_and_at_last_loses_the_pose(has_odometry, travel):
    (trust := Trust()).interrupt()
    seen = standings(trust, Agreement.WEAK, 70, travel=travel, has_odometry=has_odometry)
    assert set(seen) == {Standing.UNVERIFIED, Standing.LOST} and seen[-1] is Standing.LOST
    assert (seen[30] is Standing.LOST) != has_odometry


def test_a_full_fit_checks_a_hint_but_not_a_piece_of_furniture():
    for basis in (Basis.HINT, Basis.FURNITURE):
        (trust := Trust()).rest_on(basis)
        assert standings(trust, Agreement.FIXED, 1) == [Standing.CONFIRMED]
        assert trust.may_be_elsewhere == (basis is Basis.FURNITURE)
