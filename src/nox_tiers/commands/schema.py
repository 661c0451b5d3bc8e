"""`tiers schema`: print the JSON Schema of the config."""

import json
from typing import Any

import msgspec

from nox_tiers.commands import command_parser
from nox_tiers.config.schema.base import Table
from nox_tiers.config.schema.descriptions import descriptions_of
from nox_tiers.config.schema.document import Document
from nox_tiers.system import console

parser = command_parser("schema")


def main(words: list[str]) -> int:
    parser.parse_args(words)
    console.say(json.dumps(json_schema(), indent=2))
    return 0


def json_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Document)
    tables = _tables_by_name(Table)
    for name, table in schema["$defs"].items():
        table.pop("required", None)  # a profile or a base can supply any key
        properties = table["properties"]
        for key, node in properties.items():
            properties[key] = _with_additions(node)
        for key, description in descriptions_of(tables[name]).items():
            properties[key]["description"] = description
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def _tables_by_name(base: type[Table]) -> dict[str, type[Table]]:
    tables = {base.__name__: base}
    for table in base.__subclasses__():
        tables |= _tables_by_name(table)
    return tables


def _with_additions(node: dict[str, Any]) -> dict[str, Any]:
    """Wherever a list is allowed, so is `{ add = [...] }`."""
    if isinstance(node.get("additionalProperties"), dict):
        return node | {"additionalProperties": _with_additions(node["additionalProperties"])}
    if "anyOf" in node:
        return node | {"anyOf": [_with_additions(choice) for choice in node["anyOf"]]}
    if node.get("type") != "array":
        return node
    addition = {"properties": {"add": node}, "required": ["add"], "additionalProperties": False}
    return {"anyOf": [node, {"type": "object", **addition}]}
