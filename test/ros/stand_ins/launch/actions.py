import os
import subprocess

from launch import LaunchDescription


def DeclareLaunchArgument(name, *, default_value, description):
    return lambda context: context.launch_configurations.setdefault(name, default_value)


def OpaqueFunction(*, function):
    return lambda context: LaunchDescription(function(context) or [])(context)


def LogInfo(*, msg):
    return lambda context: print(msg)


def SetEnvironmentVariable(name, value):
    return lambda context: os.environ.update({name: value})


def ExecuteProcess(*, cmd, output=None):
    def start(context):
        context.processes.append(subprocess.Popen(cmd))
        print(f"process started with pid [{context.processes[-1].pid}]")

    return start


def IncludeLaunchDescription(source, *, launch_arguments):
    def include(context):
        context.launch_configurations.update(launch_arguments)
        source(context)

    return include


def GroupAction(actions):
    def run(context):
        outside, environment = context.launch_configurations, dict(os.environ)
        context.launch_configurations = dict(outside)
        LaunchDescription(actions)(context)
        context.launch_configurations = outside
        os.environ.clear()
        os.environ.update(environment)

    return run
