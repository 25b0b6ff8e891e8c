"""One HTTP request, sent as it is written: no proxy, no redirects, no tidying of the path."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode

import jsonschema


class Reply(NamedTuple):
    status: int
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def failure(self):
        return self.status, self.json["error"]["reason"]


def fetch(url, path, method="GET", headers=None, body=None, **query):
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        connection.request(method, f"{path}?{urlencode(query, doseq=True)}" if query else path, body, headers or {})
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())


def post(address, path, body, **headers):
    """`body` is bytes, or data to send as JSON. A header's name has underscores for hyphens."""
    sent = {"content-type": "application/json"} | {name.replace("_", "-"): value for name, value in headers.items()}
    return fetch(address, path, "POST", sent, body if isinstance(body, bytes) else json.dumps(body).encode())


@contextmanager
def event_stream(url, path, **headers):
    """Gives the reply, and an iterator of its server-sent events as their names and data."""

    def events():
        name = "message"
        for line in reply:
            field, _, value = line.decode().rstrip("\n").partition(": ")
            if field == "event":
                name = value
            elif field == "data":
                yield name, json.loads(value)

    with closing(HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as reply:
            yield reply, events()


def check_described(url, data, path, verb, status="200"):
    """Raises unless /openapi.json describes `data` as a reply of the path, with every field of it."""
    description = fetch(url, "/openapi.json").json
    for schema in description["components"]["schemas"].values():
        schema["additionalProperties"] = False
    operation = description["paths"][path][verb]
    [content] = (operation["requestBody"] if status == "request" else operation["responses"][status])[
        "content"
    ].values()
    jsonschema.validate(data, content["schema"] | {"components": description["components"]})
