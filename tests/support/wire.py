"""Protobuf's wire format, for tests that make their own inputs."""


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def opening(number, length):
    """Of a nested field."""
    return varint(number << 3 | 2) + varint(length)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value % 2**64)
    value = value.encode() if isinstance(value, str) else value
    return opening(number, len(value)) + value


def framed(message):
    return varint(len(message)) + message
