"""Nav2's commands reach the base, whichever type each of the two has."""

import pytest
import rclpy
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.executors import SingleThreadedExecutor
from ros_rig import stamp_of
from rosgraph_msgs.msg import Clock

from cbknn_slam_ros.messages import time_message

TYPES = Twist, TwistStamped


class Nav2:
    """On simulated time, so that the test says when it has fallen silent."""

    def __init__(self, rig, kind):
        self.rig, self._kind = rig, kind
        self._commands = rig.node.create_publisher(kind, "checked", 100)
        self._clock = rig.node.create_publisher(Clock, "/clock", 1)
        program = "-m", "cbknn_slam_ros.nav2.relay"
        rig.start(program, source="checked", target="base", frame="chassis", use_sim_time=True)

    def send(self, speed):
        message = self._kind()
        twist = getattr(message, "twist", message)
        twist.linear.x, twist.linear.y, twist.angular.z = speed, 2 * speed, -speed
        self._commands.publish(message)

    def tick(self, seconds):
        self._clock.publish(Clock(clock=time_message(seconds)))

    def drive(self, heard, speed):
        self.rig.until(lambda: last(heard) == (speed, 2 * speed, -speed), lambda: self.send(speed))


def last(heard):
    if not heard:
        return None
    twist = getattr(heard[-1], "twist", heard[-1])
    return twist.linear.x, twist.linear.y, twist.angular.z


@pytest.mark.parametrize("takes", TYPES)
@pytest.mark.parametrize("sends", TYPES)
def test_a_late_base_gets_its_own_type_and_the_last_stop(new_rig, sends, takes):
    nav2 = Nav2(rig := new_rig(), sends)
    complaint = f"no base listens for Twist or TwistStamped on {rig.namespace}/base"
    rig.until(lambda: complaint in rig.log())
    [offer] = rig.until(lambda: rig.node.get_publishers_info_by_topic(f"{rig.namespace}/base"))
    assert offer.topic_type == f"geometry_msgs/msg/{sends.__name__}"
    heard = rig.listen("base", takes)
    nav2.drive(heard, 0.25)
    for _ in range(200):
        nav2.send(0.5)
    nav2.send(0.0)
    rig.until(lambda: last(heard) == (0, 0, 0))
    assert rig.stop() == 0 and f"/base as {takes.__name__}\n" in rig.log()
    assert "fell silent" not in rig.log()


def test_a_base_may_come_back_with_another_type_beside_a_recorder_of_the_old_one(new_rig):
    nav2 = Nav2(rig := new_rig(), Twist)
    recorded = rig.listen("base", Twist)
    nav2.drive(recorded, 0.25)
    for kind, speed in (Twist, 0.5), (TwistStamped, 0.75), (TwistStamped, 1.0):
        context, heard = rclpy.Context(), []
        context.init(args=[], initialize_logging=False)
        base = rclpy.create_node("base", namespace=rig.namespace, context=context)
        base.create_subscription(kind, "base", lambda each, heard=heard: heard.append(each), 1)
        executor = SingleThreadedExecutor(context=context)
        executor.add_node(base)
        rig.until(
            lambda heard=heard, speed=speed: heard and last(heard)[0] == speed,
            lambda executor=executor, speed=speed: (nav2.send(speed), executor.spin_once(0)),
        )
        nav2.drive(recorded, speed)
        base.destroy_node()
        context.shutdown()


def test_a_moving_base_is_stopped_when_nav2_falls_silent_and_at_the_end(new_rig):
    nav2 = Nav2(rig := new_rig(), TwistStamped)
    heard = rig.listen("base", TwistStamped)
    rig.until(lambda: heard and stamp_of(heard[-1]) == 50, lambda: (nav2.tick(50), nav2.send(0.25)))
    assert heard[-1].header.frame_id == "chassis"
    nav2.drive(heard, 0.5)
    seconds = iter(range(51, 10_000))
    rig.until(lambda: last(heard) == (0, 0, 0), lambda: nav2.tick(next(seconds)))
    rig.until(lambda: "Nav2 fell silent" in rig.log())
    nav2.drive(heard, 0.25)
    assert rig.stop() == 0
    rig.process = None
    rig.until(lambda: last(heard) == (0, 0, 0))
