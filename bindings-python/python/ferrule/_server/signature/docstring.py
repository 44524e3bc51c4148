"""Takes the descriptions of parameters out of a docstring, and leaves the rest as it was written."""

import contextlib
import re
from collections.abc import Container

_HEADING = r"^(?:(?:Keyword )?(?:Args|Arguments|Parameters|Params):|(?:Other )?Parameters\n-+) *$"
# The rest of an entry's first line, and the lines that are indented under it.
_BODY = r".*(?:\n+\1[ \t]+\S.*)*\n?"


def split(text: str | None, names: Container[str]) -> tuple[str | None, dict[str, str]]:
    """The docstring without its parameters, and their descriptions by name."""
    start = re.search(rf"{_HEADING}|^:\w+ ", text or "", re.MULTILINE)
    if text is None or start is None:
        return text or None, {}
    from docstring_parser import DocstringParam, ParseError, Style, parse

    # Trying every style takes four times as long, so the one that the first heading suggests goes first.
    likely = Style.REST if start[0].startswith(":") else Style.GOOGLE if ":" in start[0] else Style.NUMPYDOC
    parameters: list[DocstringParam] = []
    for style in (likely, Style.AUTO):
        with contextlib.suppress(ParseError):
            parameters = parameters or [
                p for p in parse(text, style).params if p.arg_name in names and p.args[0] != "attribute"
            ]
    if not parameters:
        return text, {}
    rest = text[start.start() :]
    for name in (re.escape(parameter.arg_name) for parameter in parameters):
        rest, found = re.subn(rf"^([ \t]*):\w+ (?:[^:\n]* )?{name}:{_BODY}", "", rest, flags=re.MULTILINE)
        if not found:
            rest = re.sub(rf"^([ \t]*){name} *(?:\(.*\) *)?(?::|$){_BODY}", "", rest, count=1, flags=re.MULTILINE)
    rest = re.sub(rf"(?:{_HEADING})(?=\n\s*\Z|\n\n|\Z)\n*", "", rest, flags=re.MULTILINE)
    described = {parameter.arg_name: parameter.description for parameter in parameters if parameter.description}
    return (text[: start.start()] + rest).strip() or None, described
