"""Reading all that is whole of a bag file that was never closed, in place."""
