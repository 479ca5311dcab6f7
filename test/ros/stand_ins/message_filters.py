"""The part of message_filters that the node uses, for two inputs."""

from rclpy.duration import Duration


class SimpleFilter:
    def __init__(self):
        self._callbacks = []

    def registerCallback(self, callback, *extra):
        self._callbacks.append((callback, extra))

    def signalMessage(self, *messages):
        for callback, extra in self._callbacks:
            callback(*messages, *extra)


class ApproximateTimeSynchronizer(SimpleFilter):
    """As the real one, it pairs at once, and a full queue drops its smallest stamp."""

    def __init__(self, inputs, *, queue_size, slop):
        super().__init__()
        self._size, self.slop, self._queues = queue_size, Duration(seconds=slop), ({}, {})
        for index, source in enumerate(inputs):
            source.registerCallback(self._add, index)

    def _add(self, message, index):
        stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        own, other = self._queues[index], self._queues[1 - index]
        own[stamp] = message
        if len(own) > self._size:
            del own[min(own)]
        nearest = min(other, key=lambda key: abs(key - stamp), default=None)
        if stamp in own and nearest is not None and abs(nearest - stamp) < self.slop.nanoseconds:
            pair = own.pop(stamp), other.pop(nearest)
            self.signalMessage(*(reversed(pair) if index else pair))
