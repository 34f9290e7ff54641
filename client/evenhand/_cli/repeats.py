"""Refuses a flag that is given twice, unless it takes several values."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand


class SingleFlagCommand(TyperCommand):
    """Without this check, the parser would silently keep only the flag's last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, in_order = self.make_parser(ctx).parse_args(list(args))
        for parameter, times in Counter(in_order).items():
            if times > 1 and not parameter.multiple:
                flags = " or ".join([*parameter.opts, *parameter.secondary_opts])
                ctx.fail(f"{flags} is given {times} times; give it once")
        return super().parse_args(ctx, args)
