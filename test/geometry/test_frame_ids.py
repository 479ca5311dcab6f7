import pytest

from cbknn_slam_core.geometry.frame_ids import tf_frame

MOUNTED = {"imu_link", "robot1/imu_link", "robot2/camera/optical", "camera", "robot3"}
FRAMES = {*MOUNTED, "base_footprint"}


@pytest.mark.parametrize(
    ("frame_id", "frame"),
    [
        ("turtlebot4/imu_link/imu", "imu_link"),
        ("turtlebot4::imu_link::imu", "imu_link"),
        ("robot1/imu_link/imu", "robot1/imu_link"),
        ("fleet/robot1/imu_link/imu", "robot1/imu_link"),
        ("robot2/camera/optical", "robot2/camera/optical"),
        ("turtlebot4/mast/imu", "turtlebot4/mast/imu"),
        ("robot3/imu", "robot3/imu"),
        ("robot9/imu_link", "robot9/imu_link"),
        ("robot/base_footprint/camera", "robot/base_footprint/camera"),
        ("", ""),
    ],
)
def test_gazebos_ids_name_their_link_and_no_other_id_changes(frame_id, frame):
    assert tf_frame(frame_id, FRAMES, MOUNTED) == frame
