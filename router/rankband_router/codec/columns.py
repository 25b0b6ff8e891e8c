"""Reads the items of a batch as columns, since reading one field of one item costs as much as a rule of scoring.

Protobuf merges the repeats of a singular message. So a request that is parsed as if it had one item, with every field
repeated, yields a list for each field, in C.
"""

from operator import attrgetter
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessages

# More than any valid item repeats a field. Reading millions of values would hold up the loop.
_REPEATS_MAX = 64


class Columns:
    def __init__(self, request: type[Message], items: str) -> None:
        listed = request.DESCRIPTOR.fields_by_name[items]
        assert isinstance(listed, FieldDescriptor) and listed.message_type
        file = FileDescriptorProto(name="columns.proto", syntax="proto3")
        merged = file.message_type.add(name="Merged").field
        for field in listed.message_type.fields:
            kind: Any = Field.TYPE_BYTES if field.type in (Field.TYPE_STRING, Field.TYPE_MESSAGE) else field.type
            merged.add(name=field.name, number=field.number, type=kind, label=Field.LABEL_REPEATED)
        only = file.message_type.add(name="Request").field
        only.add(name="merged", number=listed.number, type=Field.TYPE_MESSAGE, type_name=".Merged")
        self._parse: Any = GetMessages([file])["Request"].FromString
        self._items = items
        self._fields = listed.message_type.fields_by_name

    def every(self, request: Message) -> dict[str, list[Any]]:
        """A value from every item, for each field that any sets. None stands for an optional one that is not set.

        Singular text comes as bytes, and a repeated field as tuples.
        """
        columns, count, items = self._merged(request), len(getattr(request, self._items)), list[Message]()
        for name, column in columns.items():
            field = self._fields[name]
            # The merged column does not say which item each value came from, unless each has exactly one.
            if field.is_repeated or len(column) < count:
                items = items or getattr(request, self._items)[:]
                columns[name] = _read_each(items, field)
            else:
                columns[name] = column[:]
        return columns

    def _merged(self, request: Message) -> dict[str, Any]:
        # Written anew, no item has a singular field twice, so a column of the right length has one value from each.
        request.DiscardUnknownFields()
        return {field.name: column for field, column in self._parse(request.SerializeToString()).merged.ListFields()}


def _read_each(items: list[Message], field: Any) -> list[Any]:
    values = map(attrgetter(field.name), items)
    if field.is_repeated:
        return [tuple(value[:_REPEATS_MAX]) for value in values]
    if field.has_presence:
        return [value if item.HasField(field.name) else None for item, value in zip(items, values, strict=True)]
    return list(map(str.encode, values) if field.type == field.TYPE_STRING else values)
