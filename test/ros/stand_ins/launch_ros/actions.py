import json
from pathlib import Path

from ament_index_python.packages import get_package_prefix
from launch.actions import ExecuteProcess


def SetRemap(source, target):
    def remap(context):
        context.launch_configurations.setdefault("ros_remaps", []).append((source, target))

    return remap


def PushRosNamespace(namespace):
    return lambda context: context.launch_configurations.update(ros_namespace=f"/{namespace}")


def Node(
    *, package, executable, namespace, parameters, name=None, arguments=(), remappings=(), **options
):
    def start(context):
        program = Path(get_package_prefix(package), "lib", package, executable)
        command = [program, *arguments, "--ros-args", "-r", f"__ns:=/{namespace.strip('/')}"]
        command += ["-r", f"__node:={name}"] if name else []
        for source, target in [*context.launch_configurations.get("ros_remaps", []), *remappings]:
            command += ["-r", f"{source}:={target}"]
        for each in parameters:
            if isinstance(each, dict):
                command += [x for k, v in each.items() for x in ("-p", f"{k}:={json.dumps(v)}")]
            else:
                command += ["--params-file", each]
        ExecuteProcess(cmd=command)(context)

    return start
