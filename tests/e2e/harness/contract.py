"""Checks each answer that a test's client receives against docs/openapi.yaml."""

import functools
import re

import yaml
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from .programs import ROOT

SPEC = yaml.load((ROOT / "docs/openapi.yaml").read_text(), yaml.CSafeLoader)
VALIDATOR = Draft202012Validator(SPEC)
# A literal segment beats a parameter.
TEMPLATES = [
    (re.compile(re.sub(r"\{\w+\}", "[^/]+", template) + "/?"), template)
    for template in sorted(SPEC["paths"], key=lambda template: template.count("{"))
]


def _resolve(node):
    return functools.reduce(dict.get, node["$ref"].split("/")[1:], SPEC) if "$ref" in node else node


def _documented_answers(request):
    path, method = request.url.raw_path.decode().partition("?")[0], request.method.lower()
    for pattern, template in TEMPLATES:
        if pattern.fullmatch(path) and method in SPEC["paths"][template]:
            return SPEC["paths"][template][method]["responses"]
    return None


def check(response):
    answers = _documented_answers(response.request)
    if answers is None:
        return
    where = f"docs/openapi.yaml, {response.request.method} {response.request.url.path} {response.status_code}"
    answer = answers.get(str(response.status_code)) or (response.is_error and answers.get("default"))
    assert answer, f"{where}: this status is not documented"
    content = _resolve(answer).get("content")
    if not content or "*/*" in content:
        return
    media_type = response.headers.get("Content-Type", "").partition(";")[0]
    assert media_type in content, f"{where}: the type {media_type!r} is not documented"
    if media_type.endswith("json") and "schema" in content[media_type]:
        response.read()
        error = best_match(
            VALIDATOR.evolve(schema=content[media_type]["schema"]).iter_errors(response.json())
        )
        assert error is None, f"{where}: {error.json_path}: {error.message[:500]}"
