"""Leaves the methods that are marked `@internal` out of the API reference."""

from typing import Any

import griffe


class HideInternal(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        for name, member in list(cls.members.items()):
            decorators = member.decorators if isinstance(member, griffe.Function) else ()
            if any(d.callable_path == "rlkit.common.internal.internal" for d in decorators):
                cls.del_member(name)
