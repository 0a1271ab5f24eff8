"""A Griffe extension, so that parameters which share a description keep their own defaults."""

import re

import griffe

_GROUP = re.compile(r"^(\w+(?:, \w+)+)\n((?:    .+\n?)+)", re.MULTILINE)


class GroupedParameters(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = _GROUP.sub(_one_by_one, obj.docstring.value)


def _one_by_one(group: re.Match[str]) -> str:
    return "".join(f"{name}\n{group[2].rstrip()}\n" for name in group[1].split(", "))
