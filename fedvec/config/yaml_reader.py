"""YAML as run files and overrides need it: 1e-5 is a number, no key is repeated, and aliases are bounded."""

import re
from typing import Any

import yaml

MAX_NODES = 20_000


class _Loader(yaml.SafeLoader):
    pass


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)


def read_yaml(text: str | bytes) -> Any:
    """The one document in `text`. Raises ValueError, with a reason of one line, if there is none."""
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{line}{error.problem}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except (yaml.YAMLError, LookupError, AttributeError, OverflowError) as error:  # as from `!!bool maybe`
        raise ValueError(" ".join(str(error).split())) from None


def _check(root: yaml.Node) -> None:
    """Walk the document with its aliases written out, which a few lines can make endless."""
    waiting, seen = [root], 1
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.ScalarNode):
            continue
        children = node.value
        if isinstance(node, yaml.MappingNode):
            children = [child for pair in node.value for child in pair]
            _refuse_repeats([key for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
        seen += len(children)
        if seen > MAX_NODES:
            raise ValueError(f"it holds over {MAX_NODES:,} values once its aliases are written out")
        waiting += children


def _refuse_repeats(keys: list[yaml.ScalarNode]) -> None:
    names = set()
    for key in keys:
        if key.value in names:
            raise ValueError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
        names.add(key.value)
