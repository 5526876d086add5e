"""Reading a file to predict for, in the way that the model's training file was written."""

import dataclasses
import re
from pathlib import Path

from jaxnet.tabular.ensemble.model import TableModel
from jaxnet.tabular.reading import ReadOptions, Table, read_table
from jaxnet.tabular.reading.labels import quote

_UNIT_IN_NAME = re.compile(r"[(\[]([^\W\d]{1,3})[)\]]$")


def with_conventions(model: TableModel, table: Table) -> TableModel:
    """The model, knowing how `table`, its training file, wrote dates and numbers."""
    return dataclasses.replace(
        model, date_order=table.date_order, decimal=table.decimal, units=table.conventions.units
    )


def read_new_rows(path: Path, options: ReadOptions, model: TableModel) -> Table:
    options = dataclasses.replace(options, date_order=options.date_order or model.date_order)
    table = read_table(path, options, kinds=model.schema.kinds, usual_decimal=model.decimal)
    for name, unit in table.conventions.units.items():
        in_name = _UNIT_IN_NAME.search(name) if unit.isalpha() else None
        learnt = model.units.get(name) or (in_name[1] if in_name else unit)
        if _key(unit) != _key(learnt):
            raise ValueError(
                f"column {quote(name)} is in {quote(unit)}, and the model learnt it in "
                f"{quote(learnt)}: convert its values"
            )
    return table


def _key(unit: str) -> str:
    return unit.lower().removesuffix("s")
