"""An MCAP file that lacks its summary."""

import io
import struct
from pathlib import Path
from typing import BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Channel, Chunk, Schema
from mcap.records import Message as McapMessage

from cbknn_slam_core.io.bag.recovery.scanned import Message, ScannedRecords
from cbknn_slam_core.io.files.compression import inflate, read_exactly

_CHUNK_HEADER = struct.Struct("<28xI8x")
"""Of a chunk without compression: the length of that name is zero, and its records follow."""


class McapFile(ScannedRecords):
    MAGIC = b"\x89MCAP0\r\n"

    def __init__(self, path: Path) -> None:
        self._schemas: dict[int, str] = {}
        super().__init__(path)

    def _next_record(self) -> list[Message]:
        return self._record(self._file)

    def _record(self, file: BinaryIO) -> list[Message]:
        code, length = struct.unpack("<BQ", file.read(9))
        opcode, start = Opcode(code), file.tell()
        if opcode == Opcode.CHUNK:
            if _CHUNK_HEADER.unpack(file.read(_CHUNK_HEADER.size)) == (0,):
                return []
            file.seek(start)
        stream = ReadDataStream(io.BytesIO(read_exactly(file, length)))
        if opcode == Opcode.MESSAGE:
            message = McapMessage.read(stream, length)
            return [(message.channel_id, message.log_time, message.data)]
        if opcode == Opcode.SCHEMA:
            schema = Schema.read(stream)
            self._schemas[schema.id] = schema.name
        elif opcode == Opcode.CHANNEL:
            channel = Channel.read(stream)
            self._topics[channel.id] = channel.topic, self._schemas.get(channel.schema_id, "")
        elif opcode == Opcode.CHUNK and file is self._file:
            chunk = Chunk.read(stream)
            records, messages = io.BytesIO(data := inflate(chunk.data, chunk.compression)), []
            while records.tell() < len(data):
                messages += self._record(records)
            return messages
        return []
