"""Finds what in docs/openapi.yaml is valid, but gives wrong types under openapi-typescript's default options."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

Place = tuple[str, ...]


def mappings(node: Any, place: Place = ()) -> Iterator[tuple[Place, dict[str, Any]]]:
    if isinstance(node, dict):
        yield place, node
    if isinstance(node, dict | list):
        for name, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from mappings(child, (*place, str(name)))


def schema_faults(place: Place, schema: dict[str, Any]) -> Iterator[str]:
    if "$ref" in schema and schema.keys() & {"properties", "required"}:
        yield "members beside a $ref are dropped; write `allOf: [{$ref: ...}]`"
    if "object" in schema.get("type", "") and not schema.keys() & {"properties", "additionalProperties"}:
        yield "this object could have no members; give it `properties` or `additionalProperties`"
    if "array" in schema.get("type", "") and "items" not in schema:
        yield "this array's items would have no type; give it `items`"
    if "default" in schema and place[:2] == ("components", "schemas") and place[-2] == "properties":
        yield "a default here makes the member required; write the schema inside its requestBody"
    if "allOf" in schema and "items" in schema.get("properties", {}).keys() - schema.get("required", []):
        yield "a page's items would be optional; add `required: [items]`"


def answer_faults(document: dict[str, Any], answers: dict[str, Any]) -> Iterator[str]:
    forms = []
    for status, answer in answers.items():
        name = answer.get("$ref", "").rpartition("/")[2]
        if status.startswith("2"):
            forms += document["components"]["responses"].get(name, answer).get("content", {}).values()
    if len({"schema" in form for form in forms}) > 1:
        yield "one answer with no schema takes the type from the others too; give each a schema"


def faults(document: dict[str, Any]) -> Iterator[str]:
    for place, node in mappings(document):
        if place[-1:] == ("responses",) and place[0] == "paths":
            found = answer_faults(document, node)
        elif place[-1:] != ("properties",):
            found = schema_faults(place, node)
        else:
            continue
        yield from (f"docs/openapi.yaml: {'.'.join(place)}: {fault}" for fault in found)


if __name__ == "__main__":
    sys.exit("\n".join(faults(yaml.load(Path("docs/openapi.yaml").read_text(), yaml.CSafeLoader))) or 0)
