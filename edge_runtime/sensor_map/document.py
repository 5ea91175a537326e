"""YAML read as its writer meant it, with the line of every key.

PyYAML's own loaders take `on` and `off` for booleans, `010` for 8 and `1:30` for 90, and let a second key silently
replace the first. Here a value is a number or a boolean only if it reads back exactly as written. All else stays text,
which the settings convert where they want a number.
"""

from __future__ import annotations

import contextlib
import re
from typing import Any

import yaml

from sensor_adapters import limits
from sensor_adapters.errors import InputError

Key = tuple[str | int, ...]

_MOST_VALUES = 200_000  # aliases can make a small file expand without end
_BOOLEANS = {"true": True, "false": False}
_HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "'`'": "remove the ``` lines that came with the copy",
    "mapping values are not allowed": "check the indentation, and quote text that holds ': '",
    "unknown escape character": "write text with backslashes in single quotes",
    "but found '<block": "check the indentation",
    "could not find expected ':'": "put a colon and a space after each key",
    "cannot start any token": "put the value in quotes",
}


class Document:
    """`data` is the content. `lines` has the line of each key and list item, by its path."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.lines: dict[Key, int] = {}
        self.base: Document | None = None  # which it extends
        self._values = 0
        try:
            root = yaml.compose(_tidy(text), yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            raise InputError(self._syntax_message(error)) from None
        except yaml.reader.ReaderError as error:
            line = _tidy(text).count("\n", 0, error.position) + 1
            raise InputError(f"{name}:{line}: holds a control character; is this a YAML file?") from None
        except RecursionError:
            raise InputError(f"{name}: nested too deeply") from None
        self.data = None if root is None else self._convert(root, ())

    def place(self, key: Key) -> tuple[str, int]:
        """The file and the line of a key, or of the nearest key above it that is written."""
        for length in range(len(key), 0, -1):
            document: Document | None = self
            while document:
                if key[:length] in document.lines:
                    return document.name, document.lines[key[:length]]
                document = document.base
        return self.name, 1

    def _syntax_message(self, error: yaml.MarkedYAMLError) -> str:
        # PyYAML's own message quotes the line, which may hold a password.
        problem = re.sub(
            r"(undefined alias|undefined tag handle) .*", r"\1; put the value in quotes", error.problem or ""
        )
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if error.context and error.context_mark and error.context_mark.line + 1 != line:
            problem += f" ({error.context} from line {error.context_mark.line + 1})"
        hint = next((f"; {hint}" for sign, hint in _HINTS.items() if sign in problem), "")
        return f"{self.name}:{line}: not valid YAML: {problem}{hint}"

    def _fail(self, node: yaml.Node, message: str) -> InputError:
        return InputError(f"{self.name}:{node.start_mark.line + 1}: {message}")

    def _convert(self, node: yaml.Node, key: Key, depth: int = 0) -> Any:
        self._values += 1
        if depth > limits.NESTING or self._values > _MOST_VALUES:
            raise self._fail(node, "too large or nested too deeply")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise self._fail(node, f"{show_key(key)}: tags are not supported; quote a value that starts with !")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key, depth)
        if isinstance(node, yaml.SequenceNode):
            self.lines.update({(*key, index): item.start_mark.line + 1 for index, item in enumerate(node.value)})
            return [self._convert(item, (*key, index), depth + 1) for index, item in enumerate(node.value)]
        if node.tag.endswith(":null") and not (node.value and key and isinstance(key[-1], int)):
            return None
        return node.value if getattr(node, "style", None) else _plain(node.value)

    def _mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        content: dict[str, Any] = {}
        own: dict[str, int] = {}
        for name, value in sorted(node.value, key=lambda pair: not pair[0].tag.endswith(":merge")):
            if name.tag.endswith(":merge"):
                for merged in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(merged, yaml.MappingNode):
                        raise self._fail(name, "<< takes a mapping")
                    content.update(self._convert(merged, key, depth + 1))
                continue
            if not isinstance(name, yaml.ScalarNode):
                raise self._fail(name, "a key must be plain text")
            path = (*key, name.value)
            if name.value in own:
                raise self._fail(name, f"{show_key(path)}: given twice, first on line {own[name.value]}")
            own[name.value] = self.lines[path] = name.start_mark.line + 1
            content[name.value] = self._convert(value, path, depth + 1)
        return content


def show_key(key: Key) -> str:
    """`outputs[0].topic`. What follows a colon is left out: it is a value that lacks its space, and may be a secret."""
    shown = "".join(f"[{part}]" if isinstance(part, int) else f".{part.partition(':')[0][:80]}" for part in key)[1:]
    return shown if shown.isprintable() else repr(shown)


def _tidy(text: str) -> str:
    """Without what editors and web pages leave behind. Lines keep their numbers."""
    lines = re.split(r"\r\n|\r|\n", text.lstrip("\ufeff").rstrip("\0\x1a"))
    return "\n".join(line.replace("\xa0", " ").rstrip(" \t") for line in lines)


def _plain(text: str) -> Any:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            if str(number := kind(text)) == text and text[-1].isdigit():
                return number
    return _BOOLEANS.get(text, text)
