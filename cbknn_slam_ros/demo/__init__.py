"""A camera and a robot for trying the node without hardware."""
