"""Reads a function's source for where its variables were assigned."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.Module)


def ancestors(node: Any) -> Iterator[ast.AST]:
    """Up to its function or module, the innermost first."""
    while (node := getattr(node, "parent", None)) is not None:
        yield node
        if isinstance(node, _SCOPES):
            return


def nodes_in(node: ast.AST) -> Iterator[ast.AST]:
    """All below it, except within the functions and classes that it defines."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from nodes_in(child)


def uses_of(name: str, within: ast.AST) -> list[ast.Name | ast.Attribute]:
    """Where a variable, or an attribute such as ``self.state``, is read or assigned."""
    found = (each for each in nodes_in(within) if isinstance(each, ast.Name | ast.Attribute))
    return sorted((each for each in found if ast.unparse(each) == name), key=lambda e: e.lineno)


def statement_of(node: ast.AST) -> ast.stmt:
    return next(each for each in (node, *ancestors(node)) if isinstance(each, ast.stmt))


def assignments_to(name: str, within: ast.AST) -> list[ast.stmt]:
    stores = (each for each in uses_of(name, within) if isinstance(each.ctx, ast.Store))
    return [statement_of(each) for each in stores]


def is_carried_over(name: str, loop: ast.AST) -> bool:
    """Whether an iteration assigns it, and reads it no later than that."""
    stores = assignments_to(name, loop)
    if not stores or stores[0] is loop:
        return False
    reads = (each for each in uses_of(name, loop) if isinstance(each.ctx, ast.Load))
    is_read_first = any(statement_of(each).lineno <= stores[0].lineno for each in reads)
    return is_read_first or isinstance(stores[0], ast.AugAssign)


def has_gradients_off(*statements: ast.AST) -> bool:
    """For a statement, and then those that called it."""
    contexts: list[ast.expr] = []
    for each in (outer for statement in statements for outer in ancestors(statement)):
        if isinstance(each, ast.With):
            contexts += [item.context_expr for item in each.items]
        elif isinstance(each, ast.FunctionDef):
            contexts += each.decorator_list
    for text in map(ast.unparse, contexts):
        if "enable_grad" in text:
            return False
        if text.endswith(("no_grad()", "inference_mode()", "set_grad_enabled(False)")):
            return True
    return False
