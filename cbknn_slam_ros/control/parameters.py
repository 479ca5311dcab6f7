"""The settings as ROS parameters."""

from typing import get_args

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from cbknn_slam_core.config import Config, nearest_name
from cbknn_slam_ros.control.settings import NodeSettings, is_live, limits, parameter_fields, resolve

_OF_RCLPY = ("use_sim_time", "start_type_description_service")


def declare_parameters(node: Node) -> tuple[NodeSettings, Config]:
    """Check what the user gave, and declare every parameter with the value in force.

    The node must have declared its overrides automatically. That shows the misspelt ones, and
    lets `5` stand for `5.0`, which rclpy alone would refuse.
    """
    fields = parameter_fields()
    given = {name: node.get_parameter(name).value for name in node.get_parameters_by_prefix("")}
    for name in sorted(given.keys() - fields.keys() - set(_OF_RCLPY)):
        # Not an error: under /** a file may hold parameters for the robot's other nodes.
        nearest = nearest_name(name, fields)
        node.get_logger().warning(f"unknown parameter {name!r}; the nearest is {nearest!r}")
        node.undeclare_parameter(name)
    own, core = resolve({name: given[name] for name in given.keys() & fields.keys()})
    values = own.flat() | core.flat()
    for name, field in fields.items():
        if name in given:
            node.undeclare_parameter(name)
        node.declare_parameter(name, values[name], _descriptor(name, field), ignore_override=True)
    return own, core


def _descriptor(name: str, field: FieldInfo) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=field.description, read_only=not is_live(name))
    # So that `ros2 param set` takes 5 for 5.0.
    descriptor.dynamic_typing = is_live(name) and field.annotation is float
    descriptor.additional_constraints = ", ".join(map(str, get_args(field.annotation)))
    if bounds := limits(field):
        low, high = bounds
        if field.annotation is int:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
        else:
            span = FloatingPointRange(from_value=float(low), to_value=float(high))
            descriptor.floating_point_range = [span]
    return descriptor
