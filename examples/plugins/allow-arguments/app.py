"""Refuses a tool call unless its named arguments match the operator's patterns."""

import json
import re
from collections.abc import Iterator

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.screening import Call, Reply, Setup, Verdict, Verdict_Pass, Verdict_Refuse

# Each instance of the plugin is an interpreter of its own, so this belongs to one server.
patterns: dict[str, re.Pattern[str]] = {}


class Screening(exports.Screening):
    def open(self, setup: Setup) -> None:
        settings = json.loads(setup.settings)
        if not settings:
            raise Err('`settings` is empty; give each argument a pattern, as in {"owner": "acme"}')
        for name, pattern in settings.items():
            try:
                patterns[name.casefold()] = re.compile(pattern)
            except (re.error, TypeError) as error:
                raise Err(f"the setting `{name}` is not a regular expression: {error}") from error

    def on_call(self, call: Call) -> Verdict:
        # As pairs, so that a name given twice is checked twice.
        arguments = json.loads(call.arguments, object_pairs_hook=tuple, parse_int=str, parse_float=str)
        for name, text in values(arguments, ()):
            if not patterns[name].fullmatch(text):
                return Verdict_Refuse(f"`{name}` must match `{patterns[name].pattern}`")
        return Verdict_Pass()

    def on_result(self, call: Call, reply: Reply) -> Verdict:
        return Verdict_Pass()


def values(value: object, names: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Yields each value that lies under a name with a pattern, however deep, as text."""
    if isinstance(value, tuple):
        for name, member in value:
            # Some servers take `Owner` for `owner`.
            yield from values(member, (*names, name.casefold()))
    elif isinstance(value, list):
        for item in value:
            yield from values(item, names)
    elif value is not None:
        text = value if isinstance(value, str) else json.dumps(value)
        yield from ((name, text) for name in names if name in patterns)
