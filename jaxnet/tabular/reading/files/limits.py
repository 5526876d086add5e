"""How large a table may be."""

LIMITS = {
    "bytes": 200_000_000,
    "bytes unpacked": 500_000_000,
    "rows": 500_000,
    "columns": 5_000,
    "cells": 20_000_000,
}


def check_limit(unit: str, count: int) -> None:
    if count > LIMITS[unit]:
        raise ValueError(f"over the limit of {LIMITS[unit]:,} {unit}; save a smaller part of it")


def check_shape(rows: int, columns: int) -> None:
    check_limit("rows", rows)
    check_limit("columns", columns)
    check_limit("cells", rows * columns)
