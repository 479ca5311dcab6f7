"""The node when its card fails."""

import signal
from pathlib import Path

from ros_driver import Driver, steps
from ros_rig import pose_of

from cbknn_slam_core.geometry import se3

PATH = steps((0, -1.8, 0, 0.6, 0, 15), (20, -1.0, 0, 0.6, 0, 15))


def test_the_map_is_saved_and_the_node_goes_on_on_the_cpu(new_rig):
    rig = new_rig()
    saved, program = rig.folder / "map.cbknn", [Path(__file__).with_name("node_on_a_card.py")]
    driver = Driver(rig.start(program, map_path=saved, save_period=1000, working_width=160))
    driver.hold(PATH[0])
    driver.travel(PATH[:10])
    assert not saved.exists()
    rig.process.send_signal(signal.SIGUSR1)
    driver.hold(PATH[9])
    rig.says("the card failed, so the CPU took over", lambda: driver.hold(PATH[9]))
    rig.until(saved.exists)
    driver.travel(PATH[9:])
    driver.hold(PATH[-1])
    travelled = se3.distance(se3.inverse(pose_of(rig.poses[0])) @ pose_of(rig.poses[-1]))
    assert abs(travelled - se3.distance(se3.inverse(PATH[0]) @ PATH[-1])) < 0.03
    assert rig.stop() == 0
