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

# Below this, reading item by item is quicker.
_ITEMS_MIN = 8


class Columns:
    def __init__(self, request: type[Message], items: str, *plain: str, often_zero: str = "") -> None:
        """`plain` names the singular fields that the columns may have. `often_zero` is a number among them."""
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
        self._often_zero = often_zero

    def of(self, request: Message) -> dict[str, list[Any]]:
        """By field, with text as bytes. Nothing, unless the items set only plain fields, and all set the same ones."""
        count = len(items := getattr(request, self._items))
        if count < _ITEMS_MIN or any(field.name not in self._plain for field, _ in items[0].ListFields()):
            return {}
        # Written anew, no item has a field twice, so a column of the right length has one value from each.
        request.DiscardUnknownFields()
        found = self._parse(request.SerializeToString()).merged.ListFields()
        columns = {field.name: column[:] for field, column in found}
        if columns.keys() - self._plain:
            return {}
        if self._often_zero and len(columns.get(self._often_zero, ())) < count:  # A zero is not sent.
            columns[self._often_zero] = list(map(attrgetter(self._often_zero), items))
        return columns if all(len(column) == count for column in columns.values()) else {}
