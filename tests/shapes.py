"""Holds every call of jaxnet's functions to the shapes and dtypes that their annotations give.

jaxtyping's own hook would check all other types too, before the call, and so would answer bad input
in jaxnet's place. This one checks arrays alone, after a call has succeeded.
"""

import ast
import dataclasses
import functools
import importlib.machinery
import inspect
import sys
import types
import typing

import jaxtyping


def checked(function):
    hints = {name: hint for name, hint in function.__annotations__.items() if has_shapes(hint)}
    if not hints:
        return function
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments, **keywords):
        result = function(*arguments, **keywords)
        values = signature.bind(*arguments, **keywords).arguments | {"return": result}
        check_together(function.__qualname__, hints, values)
        return result

    # A warning's stack level passes over frames of this name, and so points where it should.
    call.__code__ = call.__code__.replace(co_filename="<importlib._bootstrap: tests/shapes.py>")
    return call


def check_together(owner, hints, values):
    """An axis's name stands for one length in all of them."""
    with jaxtyping.jaxtyped("context"):
        wrong = [name for name in hints if name in values and not fits(values[name], hints[name])]
    if wrong:
        shapes = {name: described(values[name]) for name in hints if name in values}
        raise AssertionError(f"{owner}: {wrong[0]} is not {hints[wrong[0]]}, among {shapes}")


def fits(value, hint):
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if is_array_type(hint):
        return not hasattr(value, "shape") or isinstance(value, of_any_library(hint))
    if origin in (typing.Union, types.UnionType):
        arrays = [part for part in parts if has_shapes(part)]
        return not arrays or any(fits(value, part) for part in arrays)
    if origin in (tuple, list) and isinstance(value, tuple | list):
        each = parts[:1] * len(value) if origin is list or ... in parts else parts
        return all(map(fits, value, each))
    if (fields := fields_of(hint)) and isinstance(value, hint):
        check_together(hint.__name__, fields, {name: getattr(value, name) for name in fields})
    return True


def is_array_type(hint):
    return isinstance(hint, type) and issubclass(hint, jaxtyping.AbstractArray)


@functools.cache
def of_any_library(hint):
    """JAX's functions take NumPy's arrays, and an abstract array has a shape too."""
    return hint.dtype[typing.Any, hint.dim_str]


def has_shapes(hint):
    return (
        is_array_type(hint) or bool(fields_of(hint)) or any(map(has_shapes, typing.get_args(hint)))
    )


def fields_of(hint):
    is_record = isinstance(hint, type) and (
        dataclasses.is_dataclass(hint) or hasattr(hint, "_fields")
    )
    return _shaped_fields(hint) if is_record else {}


@functools.cache
def _shaped_fields(record):
    return {
        name: hint for name, hint in inspect.get_annotations(record).items() if has_shapes(hint)
    }


def described(value):
    if isinstance(value, tuple | list):
        return [*map(described, value[:4])]
    return (
        f"{value.dtype}{list(value.shape)}"
        if hasattr(value, "dtype") and hasattr(value, "shape")
        else type(value).__name__
    )


class _Loader(importlib.machinery.SourceFileLoader):
    def get_code(self, name):
        tree = ast.parse(self.get_source(name))
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                decorator = ast.copy_location(ast.Name("__checked__", ast.Load()), node)
                node.decorator_list.append(decorator)
        return compile(tree, self.path, "exec", dont_inherit=True)

    def exec_module(self, module):
        module.__checked__ = checked
        super().exec_module(module)


class _Finder(importlib.machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        # The compiler's arrays are its own, and it makes many calls.
        if not name.startswith("jaxnet.") or name.startswith("jaxnet.compiler"):
            return None
        if spec := super().find_spec(name, path, target):
            spec.loader = _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder)
