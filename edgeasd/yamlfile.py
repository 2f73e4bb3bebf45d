"""Reading a YAML file into a spec, with errors that name the file and the key."""

import re
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from edgeasd.errors import EdgeasdError

MAX_BYTES = 256 * 1024
MAX_VALUES = 20_000
MAX_DEPTH = 20
INVISIBLE = {
    "\t": "; the file has tabs, but YAML indents with spaces",
    "\N{NO-BREAK SPACE}": "; the file has non-breaking spaces, as from a web page: type those spaces again",
}
QUOTES = "put a password, a URL or any other text with punctuation in quotes"

S = TypeVar("S", bound=BaseModel)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a file; an empty file is an empty mapping."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise EdgeasdError(f"{path}: larger than the limit of {MAX_BYTES // 1024} KB")
        _check(path, yaml.compose(data, yaml.SafeLoader))
        content = yaml.safe_load(data)
    except OSError as error:
        raise EdgeasdError(f"{path}: {error.strerror}") from error
    except RecursionError:
        raise EdgeasdError(f"{path}: nested more than {MAX_DEPTH} deep") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hints = "".join(hint for character, hint in INVISIBLE.items() if character.encode() in data)
        raise EdgeasdError(f"{path}: {line}not valid YAML: {_cause(error)}{hints or f'; {QUOTES}'}") from None
    except yaml.YAMLError as error:
        raise EdgeasdError(f"{path}: not valid YAML in UTF-8: {str(error).splitlines()[0]}") from None
    except (LookupError, AttributeError, ValueError):  # how PyYAML fails on `!!bool x` or on a 13th month
        raise EdgeasdError(f"{path}: not valid YAML: a value is not of the type it seems; {QUOTES}") from None
    if not isinstance(content, dict | None):
        raise EdgeasdError(f"{path}: expected lines of 'key: value'")
    return content or {}


def _cause(error: yaml.MarkedYAMLError) -> str:
    """PyYAML's words, without its excerpt or what it quotes from the file, which may be a password."""
    return re.sub(
        r""" (['"])(?:\\.|.)*?\1""",
        lambda quoted: quoted[0] if re.fullmatch(r" '([:,\]}]|<[a-z ]+>)'", quoted[0]) else "",
        error.problem or "",
    )


def _check(path: Path, root: yaml.Node | None) -> None:
    """Refuse aliases that multiply, and what PyYAML would lose: a repeated key, or a part of a value."""
    nodes = [(root, 0)]
    for node, depth in nodes:
        if depth > MAX_DEPTH or len(nodes) > MAX_VALUES:
            raise EdgeasdError(f"{path}: nested more than {MAX_DEPTH} deep, or over {MAX_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            nodes += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise EdgeasdError(f"{path}: line {key.start_mark.line + 1}: a key must be a word")
                if key.value in seen:
                    raise EdgeasdError(f"{path}: line {key.start_mark.line + 1}: '{key.value}' is set twice")
                # `&word` is read as the name of an empty value, and `{key: a,b}` as a second key, `b`.
                written = value.end_mark.index > value.start_mark.index
                if value.tag.endswith(":null") and not value.value and (written or node.flow_style):
                    raise EdgeasdError(
                        f"{path}: line {key.start_mark.line + 1}: a value is missing; {QUOTES}"
                    )
                seen.add(key.value)
                nodes.append((value, depth + 1))


def validate(spec: type[S], data: object, where: object) -> S:
    """Build a spec, or raise with one line for each fault. Values are left out: one may be a password."""
    try:
        return spec.model_validate(data)
    except ValidationError as error:
        lines = (
            (str(where), ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, "))
            for fault in error.errors()
        )
        raise EdgeasdError("\n".join(": ".join(filter(None, line)) for line in lines)) from None
