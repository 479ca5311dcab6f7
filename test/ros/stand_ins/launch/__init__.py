"""The part of launch that the launch files use. An action is a function of the context."""

import signal
import sys
from types import SimpleNamespace

from launch.launch_description import LaunchDescription as LaunchDescription


class LaunchService:
    def include_launch_description(self, description):
        self._description = description

    def run(self):
        context = SimpleNamespace(launch_configurations={}, processes=[])
        try:
            self._description(context)
            for process in context.processes:
                process.wait()
        except KeyboardInterrupt:
            pass
        except Exception as error:
            print(error, file=sys.stderr)
            return 1
        finally:
            for process in context.processes:
                process.send_signal(signal.SIGINT)
                process.wait()
        return 0
