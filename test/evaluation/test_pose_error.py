import numpy as np
import pytest
from evo.core import metrics, sync
from evo.core.trajectory import PoseTrajectory3D

from cbknn_slam_core.evaluation.pose_error import MAX_STAMP_GAP, compare, pose_metrics
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory

EPOCH = 1305031453.0


def wander(stamps):
    phases = np.outer(stamps - EPOCH, [0.9, 0.5, 0.3, 0.7, 0.4, 1.1]) + np.arange(6)
    return se3.exp(np.sin(phases))


@pytest.fixture
def truth():
    """100 Hz with a gap, as motion capture gives."""
    stamps = EPOCH + np.delete(np.arange(700), range(200, 260)) / 100
    return Trajectory(stamps, wander(stamps))


@pytest.fixture
def estimate():
    rng = np.random.default_rng(0)
    stamps = EPOCH + 0.0021 + np.arange(200) / 30
    drift = se3.exp(np.cumsum(rng.normal(0, 0.002, (200, 6)), axis=0))
    return Trajectory(stamps, se3.exp(rng.normal(size=6)) @ wander(stamps) @ drift)


def evo_rmse(metric, truth, estimate):
    pair = [
        PoseTrajectory3D(poses_se3=list(t.poses), timestamps=t.stamps) for t in (truth, estimate)
    ]
    reference, estimated = sync.associate_trajectories(*pair, max_diff=MAX_STAMP_GAP)
    estimated.align(reference)
    metric.process_data((reference, estimated))
    return metric.get_statistic(metrics.StatisticsType.rmse)


def test_ate_and_rpe_agree_with_evo(truth, estimate):
    metres, degrees = metrics.PoseRelation.translation_part, metrics.PoseRelation.rotation_angle_deg
    pairs = {"delta": 30, "delta_unit": metrics.Unit.frames, "all_pairs": True}
    assert pose_metrics(estimate, truth) == pytest.approx(
        {
            "ate_rmse_cm": 100 * evo_rmse(metrics.APE(metres), truth, estimate),
            "rpe_rmse_cm": 100 * evo_rmse(metrics.RPE(metres, **pairs), truth, estimate),
            "rpe_rmse_deg": evo_rmse(metrics.RPE(degrees, **pairs), truth, estimate),
        }
    )


def test_unsorted_truth_scores_the_same(truth, estimate):
    order = np.random.default_rng(1).permutation(len(truth))
    shuffled = Trajectory(truth.stamps[order], truth.poses[order])
    assert compare(estimate, shuffled).ate == compare(estimate, truth).ate


@pytest.mark.parametrize("factors", [(1.1, 1.1, 1.1), (1, 1, -1)], ids=["scaled", "mirrored"])
def test_alignment_hides_neither_scale_nor_a_mirror_image(truth, factors):
    poses = se3.compose(truth.poses[:, :3, :3], truth.poses[:, :3, 3] * factors)
    assert compare(Trajectory(truth.stamps, poses), truth).ate > 0.05


def test_a_still_camera_has_a_score():
    stamps = np.arange(5.0)
    here, there = (Trajectory(stamps, se3.exp(np.full((5, 6), x))) for x in (0.0, 0.4))
    assert pose_metrics(here, there, online=here) == pytest.approx(
        {"ate_rmse_cm": 0, "ate_online_rmse_cm": 0}
    )


def test_without_overlap_there_is_no_score(truth, estimate):
    empty = Trajectory(np.empty(0), np.empty((0, 4, 4)))
    later = Trajectory(truth.stamps + 100, truth.poses)
    for pair in ((estimate, None), (estimate, empty), (empty, truth), (estimate, later)):
        assert pose_metrics(*pair) == {}
