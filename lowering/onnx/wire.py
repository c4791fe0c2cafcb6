"""Parsing a model without giving protobuf its weights, which it would copy and hold."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto

from clmlc._common.mapped import LARGE_BYTES, PIECE_BYTES, Array, spool

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}

_TENSOR = {TensorProto.RAW_DATA_FIELD_NUMBER: None}
_NODE = {NodeProto.ATTRIBUTE_FIELD_NUMBER: {AttributeProto.T_FIELD_NUMBER: _TENSOR}}
_GRAPH = {GraphProto.INITIALIZER_FIELD_NUMBER: _TENSOR, GraphProto.NODE_FIELD_NUMBER: _NODE}
_MODEL = {ModelProto.GRAPH_FIELD_NUMBER: _GRAPH}
"""The fields that lead to the data of the main graph's tensors."""


def parse_without_weights(stream: BinaryIO) -> tuple[ModelProto, dict[bytes, Array]]:
    """A model whose large tensors have a token as their `raw_data`, and each token's bytes."""
    weights: dict[bytes, Array] = {}
    end = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    return ModelProto.FromString(_message(stream, end, _MODEL, weights)), weights


def copied(stream: BinaryIO, start: int, size: int) -> Array:
    """Part of a file, which later changes to the file do not reach. Raises EOFError if short."""

    def read() -> Iterator[bytes]:
        stream.seek(start)
        for done in range(0, size, PIECE_BYTES):
            wanted = min(PIECE_BYTES, size - done)
            piece = stream.read(wanted)
            if len(piece) < wanted:
                raise EOFError
            yield piece

    return spool(size, read)


def _message(
    stream: BinaryIO, end: int, fields: Mapping[int, Any], weights: dict[bytes, Array]
) -> bytes:
    """Whatever this does not understand, it leaves as it is for protobuf to judge."""
    parts: list[bytes] = []
    kept_from = stream.tell()
    while (start := stream.tell()) < end:
        tag = _read_varint(stream)
        number, kind = tag >> 3, tag & 7
        if kind == _VARINT:
            _read_varint(stream)
            continue
        size = _read_varint(stream) if kind == _DELIMITED else _FIXED_BYTES.get(kind)
        body = stream.tell()
        if size is None or body + size > end:
            break
        if size >= LARGE_BYTES and number in fields:
            if fields[number] is None:
                content = os.urandom(16)
                weights[content] = copied(stream, body, size)
            else:
                content = _message(stream, body + size, fields[number], weights)
            stream.seek(kept_from)
            parts += [stream.read(start - kept_from), _varint(tag), _varint(len(content)), content]
            kept_from = body + size
        stream.seek(body + size)
    stream.seek(kept_from)
    return b"".join([*parts, stream.read(end - kept_from)])


def _read_varint(stream: BinaryIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise DecodeError("a number has no end")


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
