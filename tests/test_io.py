import os
import shutil
import stat
import warnings

import chex
import jax
import numpy as np
import optax
import own
import pandas as pd
import pytest
import safetensors.numpy
from helpers import ROOT, SINE, XOR, blobs, random_net

import jaxnet as jn
from jaxnet.engine.tile import Tile
from jaxnet.storage import archive
from jaxnet.storage.migrations import migrate

NET = random_net((2, 3, 1), "gelu", "sigmoid", dtype=np.float32)
FORMAT_1 = ROOT / "tests" / "format_1"
FORMAT_2 = ROOT / "tests" / "format_2"


@pytest.mark.parametrize(
    "net",
    [NET, random_net((2, 3, 2), "relu", "softmax"), jax.tree.map(lambda a: np.stack([a, -a]), NET)],
    ids=["float32", "float64 without the switch", "a stack"],
)
def test_networks_come_back_exactly(tmp_path, net):
    jn.save(tmp_path / "net", net)
    chex.assert_trees_all_equal(jn.load(tmp_path / "net"), net, strict=True)


def test_a_users_activation_is_given_again(tmp_path):
    net = random_net((2, 3, 1), SINE, "linear", dtype=np.float32)
    jn.save(tmp_path / "net", net)
    chex.assert_trees_all_equal(jn.load(tmp_path / "net", [SINE]), net)
    with pytest.raises(ValueError, match=r"functions=\{'sine'"):
        jn.load(tmp_path / "net")


def test_a_result_comes_back_whole_and_its_tables_need_no_functions(tmp_path):
    data = {("a", 1): blobs(9, weights=np.arange(9)), 7: blobs(10, seed=1)}
    recipe = jn.Recipe(activation=SINE, optimizer=optax.lion, epochs=4)
    result = jn.sweep(recipe, data, [5, 2], {"learning_rate": [0.1, 0.2]}, folds=3, keep_best=True)
    jn.save(tmp_path / "result", result)
    bare = jn.load(tmp_path / "result")
    jn.save(tmp_path / "result", bare)
    whole = jn.load(tmp_path / "result", {"sine": SINE, "lion": optax.lion})
    for loaded in (bare, whole):
        pd.testing.assert_frame_equal(loaded.runs, result.runs, check_exact=True)
        pd.testing.assert_frame_equal(loaded.summary(), result.summary())
        chex.assert_trees_all_equal(loaded.curves, result.curves)
    assert whole.recipe(20) == result.recipe(20)
    chex.assert_trees_all_equal((whole.net(20), whole.data(3)), (result.net(20), result.data(3)))
    with pytest.raises(ValueError, match="'sine' is your own function"):
        jn.forward(bare.net(0), np.zeros((1, 3)))


def test_files_of_format_1_open():
    net = jn.load(FORMAT_1 / "network.jaxnet")
    assert jn.forward(net, XOR.x).tolist() == [[0], [1], [1], [0]]
    result = jn.load(FORMAT_1 / "sweep.jaxnet")
    assert result.runs[["hidden", "fold", "seed"]].iloc[-1].tolist() == [(3,), 1, 9]
    assert result.recipe(0) == jn.Recipe(hidden=(2,), epochs=20)
    assert result.epochs.tolist() == [0, 10, 20]
    assert result.curves["test_loss"].shape == (8, 3)
    data = result.data(7)
    assert jn.loss(result.net(7), data.x, data.y, "bce") == pytest.approx(
        result.runs["loss"][7], 1e-4
    )


def test_table_models_of_format_1_predict_what_they_did():
    new = pd.DataFrame(
        {"size": [3, np.nan], "town": ["Ayr", "Bath"], "day": ["2024-01-10", "2024-02-01"]}
    )
    regressor, classifier = (jn.load(FORMAT_1 / f"{n}.jaxnet") for n in ("regressor", "classifier"))
    np.testing.assert_allclose(
        [regressor.predict(new), *regressor.predict_interval(new)],
        [[8.541481, 34.025533], [5.708571, 29.797045], [12.767255, 36.746095]],
        1e-6,
    )
    assert (regressor.hidden, regressor.cv_score_) == ((2,), pytest.approx(0.959535))
    assert classifier.predict(new).tolist() == ["no", "yes"]
    np.testing.assert_allclose(classifier.predict_proba(new)[:, 1], [0.00757866, 0.99296957], 1e-6)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "imputing_regressor",
            [
                [7.145651674, 1.114980771, 0.329324285],
                [4.494215728, -4.377146758, -3.956175941],
                [9.891458318, 6.593295884, 4.577938906],
            ],
        ),
        (
            "forward_regressor",
            [
                [7.104227454, 1.059268774, 0.149094707],
                [4.996468719, -4.471968681, -3.930534649],
                [9.211986189, 6.590506229, 4.228724063],
            ],
        ),
        (
            "imputing_classifier",
            [
                [0.0088646, 0.025940075, 0.965195325],
                [0.456498174, 0.278705819, 0.264796007],
                [0.551542144, 0.373744669, 0.074713187],
            ],
        ),
    ],
)
def test_table_models_of_format_1_fill_gaps_as_they_did_also_once_saved_again(
    tmp_path, name, expected
):
    """The answers are those of jaxnet 0.2.0, which saved the files."""
    new = pd.DataFrame(
        {"size": [3, np.nan, 0.5], "age": [np.nan, 1, 0], "town": ["Ayr", "Bath", None]}
    )
    opened = jn.load(FORMAT_1 / f"{name}.jaxnet")
    jn.save(tmp_path / "again", opened)
    for model in (opened, jn.load(tmp_path / "again")):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is empty")
            if name.endswith("classifier"):
                answers = model.predict_proba(new)
                np.testing.assert_array_equal(model.predict(new), [20, 0, 0], strict=True)
            else:
                answers = [model.predict(new), *model.predict_interval(new)]
        np.testing.assert_allclose(answers, expected, atol=1e-8)


def test_a_checkpoint_of_format_1_is_resumed(tmp_path, monkeypatch):
    folder = shutil.copytree(FORMAT_1 / "checkpoint", tmp_path / "checkpoint")
    monkeypatch.delattr(Tile, "train")
    recipe = jn.Recipe(hidden=(2,), optimizer=optax.lion, epochs=10)
    with pytest.warns(UserWarning, match="too old to be checked for .* your own functions"):
        result = jn.sweep(recipe, XOR, 2, checkpoint=folder)
    assert result.runs["loss"].tolist() == pytest.approx([0.5861065, 0.6941694])
    with pytest.raises(ValueError, match="recipe or grid"):
        jn.sweep(recipe.replace(optimizer=optax.adam), XOR, 2, checkpoint=folder)


def test_results_and_checkpoints_of_format_2_open_and_resume(tmp_path, monkeypatch):
    """The numbers are those of jaxnet 0.3.0, which saved the files."""
    jn.save(tmp_path / "again", jn.load(FORMAT_2 / "sweep.jaxnet"))
    for result in (jn.load(FORMAT_2 / "sweep.jaxnet"), jn.load(tmp_path / "again")):
        assert result.epochs.tolist() == [0, 5, 10]
        last = result.runs.iloc[3]
        assert last[["loss", "bias"]].tolist() == pytest.approx([0.625406, -0.144427], abs=1e-6)
        assert result.net(3).layers[1].bias[0] == last["bias"]

    assert jn.load(FORMAT_2 / "own_model.jaxnet").net(1)["hidden"][0].shape == (2, 4)
    result = jn.load(FORMAT_2 / "own_model.jaxnet", [own.SMALL, own.TAUGHT])
    data = result.data(1)
    error = np.mean((result.outputs(1, data.x)[:, 0] - data.y) ** 2)
    assert float(error) == pytest.approx(0.430520, abs=1e-5)

    folder = shutil.copytree(FORMAT_2 / "checkpoint", tmp_path / "checkpoint")
    monkeypatch.delattr(Tile, "train")
    recipe, grid = jn.Recipe(hidden=(2,), epochs=10), {"learning_rate": [0.05, 0.1]}
    result = jn.sweep(recipe, XOR, 2, grid, checkpoint=folder)
    assert result.runs["loss"][2] == pytest.approx(0.4871578)
    assert float(jn.loss(result.net(2), XOR.x, XOR.y, "bce")) == pytest.approx(0.4871578, 1e-5)


def test_a_record_that_format_1_had_only_as_a_curve_gets_its_column():
    curves = {"loss": [[3.0, 1, 2], [3, 2, 1]], "size": [[7.0, 8, 9], [4, 5, 6]]}
    arrays = {f"columns/curve/{name}": np.array(values) for name, values in curves.items()}
    _, migrated = migrate("checkpoint", ({}, arrays | {"columns/loss": np.ones(2)}), 1)
    assert migrated["columns/record/size"].tolist() == [8, 6]


def test_damage_anywhere_is_an_error(tmp_path):
    path = tmp_path / "net"
    jn.save(path, NET)
    whole = path.read_bytes().replace(b"gelu", b"relu"), path.read_bytes()
    flipped = whole[1][:-1] + bytes([whole[1][-1] ^ 1])
    for damaged in (whole[0], flipped, b"x,y\n1,2\n", *(whole[1][:cut] for cut in (0, 5, 99, -1))):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            jn.load(path)


def test_a_newer_format_says_to_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", archive.FORMAT + 1)
        jn.save(tmp_path / "net", NET)
    with pytest.raises(ValueError, match=rf"format {archive.FORMAT + 1}.*upgrade"):
        jn.load(tmp_path / "net")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(arrays, path, header):
        path.write_bytes(b"half")
        raise OSError("disk full")

    jn.save(tmp_path / "net", NET)
    monkeypatch.setattr(safetensors.numpy, "save_file", fail)
    with pytest.raises(OSError, match="disk full"):
        jn.save(tmp_path / "net", NET)
    chex.assert_trees_all_equal(jn.load(tmp_path / "net"), NET)
    assert [path.name for path in tmp_path.iterdir()] == ["net"]


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions and links")
def test_saving_again_keeps_permissions_and_links(tmp_path):
    (tmp_path / "real").touch(0o640)
    (tmp_path / "link").symlink_to("real")
    jn.save(tmp_path / "link", NET)
    assert jn.load(tmp_path / "real").sizes == NET.sizes
    assert stat.S_IMODE((tmp_path / "real").stat().st_mode) == 0o640
