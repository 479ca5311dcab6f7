"""A ROS 1 bag that lacks its index, as a `.bag.active` does."""

import io
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, RecordType, normalize, read_uint32
from rosbags.typesys.msg import normalize_msgtype

from cbknn_slam_core.io.bag.recovery.scanned import Message, ScannedRecords
from cbknn_slam_core.io.files.compression import inflate, read_exactly


class Ros1File(ScannedRecords):
    MAGIC = b"#ROSBAG V2.0\n"

    def _next_record(self) -> list[Message]:
        return self._record(self._file)

    def _record(self, file: BinaryIO) -> list[Message]:
        header = _header(read_exactly(file, read_uint32(file)))
        kind, length = RecordType(header.get_uint8("op")), read_uint32(file)
        if kind == RecordType.CHUNK and header.get_string("compression") == "none":
            return []
        data = read_exactly(file, length)
        if kind == RecordType.MSGDATA:
            return [(header.get_uint32("conn"), header.get_time("time"), data)]
        if kind == RecordType.CONNECTION:
            topic, name = normalize(header.get_string("topic")), _header(data).get_string("type")
            self._topics[header.get_uint32("conn")] = topic, normalize_msgtype(name)
        elif kind == RecordType.CHUNK and file is self._file:
            data = inflate(data, header.get_string("compression"))
            records, messages = io.BytesIO(data), []
            while records.tell() < len(data):
                messages += self._record(records)
            return messages
        return []


def _header(fields: bytes) -> Header:
    return Header.read(io.BytesIO(len(fields).to_bytes(4, "little") + fields))
