"""The OpenAPI description, made from the routes."""

from typing import Any

from msgspec.json import schema, schema_components

from rankband_router.http import shapes
from rankband_router.http.routes import ROUTES, Route

_BOARD = {"name": "board", "in": "path", "required": True, "schema": {"type": "string"}}


def description() -> dict[str, Any]:
    (error, *replies), schemas = schema_components(
        [shapes.Error, *(route.reply for route in ROUTES)], ref_template="#/components/schemas/{name}"
    )
    paths = {route.path: {"get": _operation(route, reply, error)} for route, reply in zip(ROUTES, replies, strict=True)}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Rankband", "version": "1", "description": "Read-only leaderboards. Writes use gRPC."},
        "paths": paths,
        "components": {"schemas": schemas},
    }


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
    return {
        "operationId": route.read.__name__,
        "summary": route.read.__doc__,
        "parameters": [_BOARD, *parameters] if "{board}" in route.path else parameters,
        "responses": {
            "200": {"description": "The answer, with an ETag.", "content": {"application/json": {"schema": reply}}},
            "304": {"description": "If-None-Match has the answer's ETag."},
            "default": {"description": "A failure.", "content": {"application/json": {"schema": error}}},
        },
    }


def _without_null(field: dict[str, Any]) -> dict[str, Any]:
    """A query has no null: such a parameter is left out."""
    return next((one for one in field.get("anyOf", ()) if one != {"type": "null"}), field)
