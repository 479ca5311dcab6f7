"""server.py NAME: one of Nav2's programs. As on Kilted, the monitor sends TwistStamped."""

import sys
from pathlib import Path

import rclpy
from geometry_msgs.msg import TwistStamped
from lifecycle_msgs.srv import GetState
from rclpy.node import Node
from std_srvs.srv import SetBool, Trigger

from cbknn_slam_ros.runtime.process import ros_process


def manager(node):
    def start(request=None, response=None):
        node.get_logger().info("Managed nodes are active")
        return response

    node.create_service(Trigger, "~/is_active", lambda _, response: response)
    node.create_service(SetBool, "~/manage_nodes", start)
    for name in node.get_parameter("node_names").value:
        node.create_service(GetState, f"{name}/get_state", lambda _, response: response)
    if node.get_parameter_or("autostart").value:
        node.get_logger().info("starting unasked")
        start()


def monitor(node):
    topic, ahead = node.get_parameter("cmd_vel_out_topic").value, TwistStamped()
    ahead.twist.linear.x = 0.4
    commands = node.create_publisher(TwistStamped, topic, 1)
    node.create_timer(0.1, lambda: commands.publish(ahead))


def navigator(node):
    for kind in "to_pose", "through_poses":
        tree = Path(node.get_parameter(f"default_nav_{kind}_bt_xml").value)
        node.get_logger().info(f"{kind.replace('_', ' ')} by {tree.read_text()}")


def map_server(node):
    node.get_logger().info(f"{node.get_name()} serves {node.get_parameter('yaml_filename').value}")


PARTS = {
    "lifecycle_manager": manager,
    "collision_monitor": monitor,
    "bt_navigator": navigator,
    "map_server": map_server,
}
if part := PARTS.get(sys.argv[1]):
    with ros_process() as stopping:
        node = Node(sys.argv[1], automatically_declare_parameters_from_overrides=True)
        part(node)
        while not stopping.is_set():
            rclpy.spin_once(node, timeout_sec=0.1)
