"""The OpenAPI description, made from the routes and from the services' descriptors."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor
from google.protobuf.field_mask_pb2 import FieldMask
from msgspec.json import schema, schema_components

from rankband_core.server.services import Service
from rankband_router.http import connect, queries, scores, shapes
from rankband_router.http.routes import Route

Schema = dict[str, Any]
_REF = "#/components/schemas/{name}"
_BOARD = {"name": "board", "in": "path", "required": True, "schema": {"type": "string"}}
_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The event id of each score that has none, so that the request counts once.",
    "schema": {"type": "string", "minLength": 1, "maxLength": scores.KEY_BYTES_MAX},
}
_ABOUT = "Leaderboards. GET is served on the HTTP port and on the API port, and POST only on the API port."
_SCALARS: dict[int, Schema] = {
    FieldDescriptor.CPPTYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.CPPTYPE_STRING: {"type": "string"},
    FieldDescriptor.CPPTYPE_DOUBLE: {"type": "number"},
    FieldDescriptor.CPPTYPE_FLOAT: {"type": "number"},
    FieldDescriptor.CPPTYPE_INT32: {"type": "integer"},
    FieldDescriptor.CPPTYPE_UINT32: {"type": "integer"},
}
_LONG = {"type": ["string", "integer"], "format": "int64"}


def description(routes: Sequence[Route], services: Sequence[Service]) -> Schema:
    kinds = [shapes.Error, shapes.ConnectError, shapes.Result, scores.OneScore, scores.Batch]
    (error, connect_error, result, one, batch, *replies), schemas = schema_components(
        [*kinds, *(route.reply for route in routes)], ref_template=_REF
    )
    paths = {route.path: {"get": _operation(route, reply, error)} for route, reply in zip(routes, replies, strict=True)}
    results = {"type": "array", "items": {"oneOf": [result, error]}}
    answers = [result, {"type": "object", "required": ["results"], "properties": {"results": results}}]
    paths[scores.PATH] = _post("submit_scores", {"oneOf": [one, batch]}, {"oneOf": answers}, error)
    paths[scores.PATH]["post"] |= {"summary": "Record one score, or a batch.", "parameters": [_BOARD, _KEY]}
    methods: list[MethodDescriptor] = [method for service in services for method in service.descriptor.methods]
    for method in filter(connect.is_unary, methods):
        request, reply = (_message(kind, schemas) for kind in (method.input_type, method.output_type))
        path = f"/{method.containing_service.full_name}/{method.name}"
        paths[path] = _post(method.full_name, request, reply, connect_error)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Rankband", "version": "1", "description": _ABOUT},
        "paths": paths,
        "security": [{"token": []}, {}],
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _content(described: object, media_type: str = "application/json") -> Schema:
    return {"content": {media_type: {"schema": described}}}


def _post(name: str, request: object, reply: object, error: object) -> Schema:
    responses = {
        "200": {"description": "The answer.", **_content(reply)},
        "default": {"description": "A failure.", **_content(error)},
    }
    body = {"required": True, **_content(request)}
    return {"post": {"operationId": name, "requestBody": body, "responses": responses}}


def _message(kind: Descriptor, schemas: Schema) -> Schema:
    """Adds a message and those within it to `schemas`, and refers to it."""
    if kind is FieldMask.DESCRIPTOR:
        return {"type": "string", "description": "The names of fields in camel case, with commas."}
    if kind.full_name not in schemas:
        described = schemas[kind.full_name] = {"type": "object", "additionalProperties": False}
        described["properties"] = {field.json_name: _field(field, schemas) for field in kind.fields}
    return {"$ref": _REF.format(name=kind.full_name)}


def _field(field: FieldDescriptor, schemas: Schema) -> Schema:
    if field.message_type:
        one = _message(field.message_type, schemas)
    elif field.enum_type:
        one = {"type": "string", "enum": list(field.enum_type.values_by_name)}
    else:
        one = _SCALARS.get(field.cpp_type, _LONG) | ({"format": "byte"} if field.type == field.TYPE_BYTES else {})
    return {"type": "array", "items": one} if field.is_repeated else one


def _operation(route: Route, reply: object, error: object) -> dict[str, Any]:
    [query] = schema(route.query)["$defs"].values()
    parameters = [
        {
            "name": name,
            "in": "query",
            "required": name in query["required"],
            "description": field.pop("description"),
            "schema": _without_null(field),
        }
        for name, field in query["properties"].items()
    ]
    if route.query is queries.Watch:
        answers = {"200": {"description": "Events, each with a page.", **_content(reply, "text/event-stream")}}
    else:
        answers = {
            "200": {"description": "The answer, with an ETag.", **_content(reply)},
            "304": {"description": "If-None-Match has the answer's ETag."},
        }
    return {
        "operationId": route.read.__name__,
        "summary": route.read.__doc__,
        "parameters": [_BOARD, *parameters] if "{board}" in route.path else parameters,
        "responses": answers | {"default": {"description": "A failure.", **_content(error)}},
    }


def _without_null(field: dict[str, Any]) -> dict[str, Any]:
    """A query has no null: such a parameter is left out."""
    return next((one for one in field.get("anyOf", ()) if one != {"type": "null"}), field)
