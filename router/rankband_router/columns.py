"""Reads the items of a batch as columns, since reading one field of one item costs as much as a rule of scoring.

Protobuf merges the repeats of a singular message. So a request that is parsed as if it had one item, with every field
repeated, yields a list for each field, in C.
"""

from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessages

# Below this, reading item by item is quicker.
_ITEMS_MIN = 8


class Columns:
    def __init__(self, request: type[Message], items: str, *plain: str) -> None:
        """`plain` names the singular fields of an item that its columns may have."""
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
        self._plain = plain

    def of(self, request: Message) -> dict[str, list[Any]]:
        """By field, with text as bytes. Nothing, unless the items set only plain fields, and all set the same ones."""
        count = len(getattr(request, self._items))
        if count < _ITEMS_MIN:
            return {}
        # Written anew, no item has a field twice, so a column of the right length has one value from each.
        request.DiscardUnknownFields()
        columns = self._parse(request.SerializeToString()).merged.ListFields()
        if any(field.name not in self._plain or len(column) != count for field, column in columns):
            return {}
        return {field.name: column[:] for field, column in columns}
