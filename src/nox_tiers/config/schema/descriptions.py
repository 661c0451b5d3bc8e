"""The docstring under each field, which `tiers schema` and the reference both show."""

import ast
import inspect
import itertools

import msgspec


def descriptions_of(struct: type[msgspec.Struct]) -> dict[str, str]:
    """By each field's name in TOML or JSON. A field with no docstring is left out."""
    keys = dict(zip(struct.__struct_fields__, struct.__struct_encode_fields__, strict=True))
    found = {}
    for base in reversed(struct.__mro__):
        if issubclass(base, msgspec.Struct) and base.__struct_fields__:
            for name, text in _docstrings(base).items():
                if name in keys:
                    found[keys[name]] = text
    return found


def _docstrings(struct: type) -> dict[str, str]:
    """Python drops these when it compiles a class, so they are read from its source."""
    definition = ast.parse(inspect.getsource(struct)).body[0]
    found = {}
    for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                found[name] = " ".join(text.split())
    return found
