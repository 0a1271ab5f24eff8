"""Frozen dataclasses to and from JSON values. Reading trusts nothing but the annotations."""

import math
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin


def to_record(value: Any) -> Any:
    """Turn dataclasses into dicts and tuples into lists. A class's `kind` tells unions apart."""
    if is_dataclass(value):
        tag = {"kind": value.kind} if hasattr(value, "kind") else {}
        return tag | {field.name: to_record(getattr(value, field.name)) for field in fields(value)}
    return [to_record(item) for item in value] if isinstance(value, tuple) else value


def from_record(expected: Any, record: Any, where: str) -> Any:
    """Rebuild a value of the `expected` type, or raise a ValueError that says `where` it is not."""
    if get_origin(expected) is UnionType:
        kind = record.get("kind") if isinstance(record, dict) else None
        for option in get_args(expected):
            if getattr(option, "kind", None) == kind:
                return from_record(option, record, where)
    elif get_origin(expected) is tuple:
        if isinstance(record, list):
            item = get_args(expected)[0]
            return tuple(from_record(item, x, f"{where}[{i}]") for i, x in enumerate(record))
    elif isinstance(expected, type) and is_dataclass(expected):
        types = {field.name: field.type for field in fields(expected)}
        if isinstance(record, dict) and record.keys() - {"kind"} == types.keys():
            return expected(
                **{
                    name: from_record(types[name], record[name], f"{where}.{name}")
                    for name in types
                }
            )
    elif type(record) is expected and (expected is not float or math.isfinite(record)):
        return record
    raise ValueError(f"{where} is malformed.")
