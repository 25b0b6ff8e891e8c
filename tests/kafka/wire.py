"""Produces what other languages' clients can and confluent-kafka cannot: a header whose name is any bytes."""

import socket
import struct
import time


def produce_with_header(address, topic, values, name):
    """To partition 0. At most 63 values, and each record at most 63 bytes, so that every varint is one byte."""
    records = b"".join(
        _sized(bytes([0, 0, 2 * number, 1]) + _sized(value) + b"\2" + _sized(name) + _sized(b""))
        for number, value in enumerate(values)
    )
    now_ms = int(time.time() * 1000)
    body = struct.pack(">hiqqqhii", 0, len(values) - 1, now_ms, now_ms, -1, -1, -1, len(values)) + records
    batch = struct.pack(">qiibI", 0, len(body) + 9, -1, 2, _crc32c(body)) + body
    request = struct.pack(">hhih hhiih", 0, 3, 1, -1, -1, 1, 60_000, 1, len(topic)) + topic.encode()
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    host, port = address.split(":")
    with socket.create_connection((host, int(port))) as broker:
        broker.sendall(len(request).to_bytes(4) + request)
        assert broker.recv(1024).partition(topic.encode())[2][8:10] == b"\0\0", "the broker gave an error code"


def _sized(data):
    return bytes([2 * len(data)]) + data


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return crc ^ 0xFFFFFFFF
