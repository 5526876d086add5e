"""jaxnet in a Jupyter notebook, which is run here without a browser."""

import pytest

pytestmark = pytest.mark.slow

WALK = """
def walk(key, stride=1.0):
    return {{"end": {offset} + stride * jax.random.uniform(key)}}
"""
SWEEP = 'result = jn.sweep(walk, seeds=30, grid={"stride": [1.0, 2.0]}, maximize="end")\n'
CELLS = {
    "imports": "import jax\nimport jaxnet as jn",
    "define": WALK.format(offset=0),
    "result": SWEEP + "result",
    "comparison": 'jn.compare(result, {"stride": 2.0}, {"stride": 1.0})',
    "search": 'jn.search(walk, space={"stride": [1.0, 2.0, 3.0]}, runs=500, maximize="end")',
    "before": 'int(result.runs["end"].min())',
    "redefine": WALK.format(offset=100),
    "after": SWEEP + 'int(result.runs["end"].min())',
    "long": "_ = jn.sweep(jn.Recipe(epochs=20_000), jn.datasets.xor(), seeds=10_000)",
}


@pytest.fixture(scope="module")
def outputs():
    import nbclient
    import nbformat

    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    nbclient.NotebookClient(notebook, timeout=300).execute()
    return {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}


@pytest.mark.parametrize("cell", ["result", "comparison", "search"])
def test_answers_show_as_tables(outputs, cell):
    assert "<table" in outputs[cell][-1].data["text/html"]


def test_a_redefined_function_gives_the_new_answer(outputs):
    assert [outputs[cell][-1].data["text/plain"] for cell in ("before", "after")] == ["0", "100"]


def test_the_bar_appears(outputs):
    assert "/10,000 runs" in "".join(output.text for output in outputs["long"])
