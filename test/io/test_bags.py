from dataclasses import replace

import numpy as np
import pytest
import yaml
from recordings import CAMERA, START, BagBuilder, assert_holds, make_frames

from cbknn_slam_core.errors import InputError
from cbknn_slam_core.geometry import se3
from cbknn_slam_core.geometry.trajectory import Trajectory
from cbknn_slam_core.io.bag.storage import Bag
from cbknn_slam_core.io.bag.writer import write_bag
from cbknn_slam_core.io.images.intrinsics import parse_intrinsics
from cbknn_slam_core.io.inputs import open_input
from cbknn_slam_core.io.recording import InputOptions

FRAMES = make_frames(24)
FEW = FRAMES[:3]
OTHERS = [replace(frame, rgb=frame.rgb // 2, depth=frame.depth * 2) for frame in FEW]
INFRARED = replace(CAMERA, fx=49.0)


def post_at_column_32(frame):
    depth = np.full_like(frame.depth, 50)
    depth[:, 31:34] = 1
    return replace(frame, depth=depth)


def column_of_post(sequence):
    depth = sequence.read(0).depth
    return np.flatnonzero((depth[24] > 0) & (depth[24] < 10)).mean()


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_each_kind_of_bag(tmp_path, kind, compressed):
    sequence = open_input(
        BagBuilder(kind).add_camera(FRAMES, compressed=compressed).write(tmp_path)
    )
    assert sequence.camera == CAMERA
    assert_holds(sequence, FRAMES)
    for index in (20, 2, 23, 0):
        np.testing.assert_array_equal(sequence.read(index).rgb, FRAMES[index].rgb)


@pytest.mark.parametrize("kind", ["sqlite3", "mcap"])
def test_a_bag_without_its_metadata(tmp_path, kind):
    path = BagBuilder(kind).add_camera(FEW).write(tmp_path)
    (path / "metadata.yaml").unlink()
    assert_holds(open_input(path), FEW)
    assert_holds(open_input(next(path.iterdir())), FEW)


def test_a_bag_like_tums_own_with_late_depth(tmp_path):
    bag, frame = BagBuilder("ros1"), "/openni_rgb_optical_frame"
    bag.add_color("/camera/rgb/image_color", FRAMES, frame)
    bag.add_depth("/camera/depth/image", FRAMES, frame, "32FC1", delay=0.6)
    bag.add("/camera/rgb/camera_info", START, bag.info(frame=frame))
    bag.add("/camera/depth/camera_info", START, bag.info(INFRARED, frame))
    bag.add_tf("/tf", "/world", "/kinect", (1, 2, 3))
    sequence = open_input(bag.write(tmp_path))
    assert sequence.camera == CAMERA
    assert_holds(sequence, FRAMES)


def test_the_aligned_topics_of_one_camera_are_chosen(tmp_path):
    bag = BagBuilder().add_camera(FEW)
    bag.add_color("/camera/color/image_raw/compressed", OTHERS)
    bag.add_depth("/camera/depth/image_rect_raw", OTHERS, "depth_optical")
    bag.add("/camera/infra1/image_rect_raw", START, bag.image(FEW[0].rgb[..., 0], "mono8"))
    assert_holds(open_input(bag.write(tmp_path)), FEW)


def test_two_cameras_are_listed_and_can_be_chosen(tmp_path):
    bag = BagBuilder().add_camera(FEW, "/front", "front")
    path = bag.add_camera(OTHERS, "/rear", "rear", compressed=True).write(tmp_path)
    with pytest.raises(InputError, match=r"--color-topic \(/front/color/image_raw, /rear/color"):
        open_input(path)
    assert_holds(
        open_input(path, InputOptions(color_topic="rear/color/image_raw/compressed")), OTHERS
    )
    with pytest.raises(InputError, match=r"no image topic /left; its image topics: /front/"):
        open_input(path, InputOptions(depth_topic="/left"))


def test_unaligned_depth_is_registered_through_tf(tmp_path):
    bag = BagBuilder()
    bag.add_color("/camera/color/image_raw", FEW, "color")
    bag.add_depth("/camera/depth/image_rect_raw", map(post_at_column_32, FEW), "depth")
    bag.add("/camera/color/camera_info", START, bag.info(frame="color"))
    bag.add_tf("/tf_static", "link", "color", (-0.06, 0, 0))
    bag.add_tf("/tf_static", "link", "depth", (0.04, 0, 0))
    with pytest.raises(InputError, match="not aligned"):
        open_input(bag.write(tmp_path / "without"))
    bag.add("/camera/depth/camera_info", START, bag.info(INFRARED, "depth"))
    assert column_of_post(open_input(bag.write(tmp_path))) == pytest.approx(37, abs=0.6)


def test_a_bag_from_the_realsense_sdk(tmp_path):
    bag = BagBuilder("ros1")
    color, depth = "/device_0/sensor_1/Color_0", "/device_0/sensor_0/Depth_0"
    bag.add_color(f"{color}/image/data", FEW, "")
    bag.add_depth(f"{depth}/image/data", map(post_at_column_32, FEW), "", "mono16")
    for stream, camera, x in (color, CAMERA, 0.025), (depth, INFRARED, 0):
        bag.add(f"{stream}/info/camera_info", START, bag.info(camera, "", model="None"))
        bag.add(f"{stream}/tf/0", START, bag.transform((x, 0, 0)))
    bag.add(
        "/device_0/sensor_0/option/Depth_Units/value", START, bag.new("std_msgs/Float32", 25e-5)
    )
    sequence = open_input(bag.write(tmp_path, trailer=bytes(4)))  # its images have one more field
    assert "4000 units per metre" in sequence.notes[0]
    assert column_of_post(sequence) == pytest.approx(37, abs=0.6)


def test_missing_camera_info_needs_intrinsics(tmp_path):
    bag = BagBuilder()
    bag.add_color("/color", FEW)
    bag.add_depth("/depth", FEW)
    path = bag.write(tmp_path)
    with pytest.raises(InputError, match="no CameraInfo for /color; give --intrinsics"):
        open_input(path)
    assert open_input(path, InputOptions(parse_intrinsics("50,51,31.5,23.25"))).camera == CAMERA


def test_colourised_depth_is_refused(tmp_path):
    bag = BagBuilder()
    bag.add_color("/camera/color/image_raw", FEW)
    bag.add_color("/camera/depth/image_raw", FEW)
    with pytest.raises(InputError, match=r"/camera/depth/image_raw.*colourised"):
        open_input(bag.write(tmp_path))


@pytest.mark.parametrize("name", ["cut.bag", "cut.mcap", "cut.db3"])
def test_a_damaged_bag_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"#ROSBAG V2.0\n" + bytes(range(256)))
    with pytest.raises(InputError, match="cannot read the bag"):
        open_input(tmp_path / name)


def test_a_written_bag_reads_back_and_suits_humble(tmp_path):
    poses = se3.exp(np.random.default_rng(0).normal(size=(3, 6)))
    truth = Trajectory(np.array([frame.stamp for frame in FEW]), poses)
    assert write_bag(tmp_path / "bag", CAMERA, FEW, truth) == 3
    sequence = open_input(tmp_path / "bag")
    assert_holds(sequence, FEW)
    np.testing.assert_allclose(sequence.ground_truth.poses, poses, atol=1e-9)

    metadata = yaml.safe_load((tmp_path / "bag/metadata.yaml").read_text())
    metadata = metadata["rosbag2_bagfile_information"]
    assert (metadata["version"], metadata["storage_identifier"]) == (8, "sqlite3")
    topics = [each["topic_metadata"] for each in metadata["topics_with_message_count"]]
    qos = {topic["name"]: yaml.safe_load(topic["offered_qos_profiles"]) for topic in topics}
    assert qos["/tf_static"][0]["durability"] == 1
    images = {"/camera/rgb/image_color", "/camera/rgb/camera_info", "/camera/depth/image"}
    assert set(qos) == {*images, "/tf_static", "/ground_truth"}

    (mount,) = next(Bag(tmp_path / "bag").messages("/tf_static")).transforms
    q = mount.transform.rotation
    assert mount.header.frame_id == "camera_link"
    np.testing.assert_allclose(np.array([q.x, q.y, q.z, q.w]) / q.w, [-1, 1, -1, 1])


def test_writing_never_replaces_or_leaves_half_a_bag(tmp_path):
    with pytest.raises(InputError, match="exists already"):
        write_bag(tmp_path, CAMERA, FEW, None)
    with pytest.raises(InputError, match="cannot hold"):
        write_bag(tmp_path / "take#2", CAMERA, FEW, None)
    with pytest.raises(InputError, match="later than"):
        write_bag(tmp_path / "bag", CAMERA, [FEW[0], replace(FEW[1], stamp=3e9)], None)
    assert not any(tmp_path.iterdir())
