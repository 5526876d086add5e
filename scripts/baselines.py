"""What people write without jaxnet: a run in plain JAX, ways to repeat it, and other libraries."""

import functools
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, PartitionSpec

import jaxnet as jn

Run = Callable[[jax.Array], Any]
# It trains all the seeds, and gives their final losses.
Trainer = Callable[[], Any]


def ways_to_repeat(run: Run, runs: int) -> dict[str, Run]:
    """Functions of all the keys: `jit(vmap)`, and each device's share of them in tiles."""
    devices = jn.find_devices()
    if runs % len(devices):
        devices = devices[:1]
    mesh, by_run = Mesh(np.array(devices), "runs"), PartitionSpec("runs")

    def in_tiles(size: int) -> Run:
        share = functools.partial(jax.lax.map, run, batch_size=None if size == 1 else size)
        return jax.shard_map(share, mesh=mesh, in_specs=by_run, out_specs=by_run, check_vma=False)

    sizes = [size for size in (1, 8, 64) if size * len(devices) <= runs]
    ways = {"vmap": jax.vmap(run)} | {f"tiles of {size}": in_tiles(size) for size in sizes}
    return {name: jax.jit(way) for name, way in ways.items()}


def sizes_of(recipe: jn.Recipe, data: jn.Dataset) -> tuple[int, ...]:
    outputs = data.classes if recipe.loss == "cross_entropy" and data.classes else 1
    return (data.x.shape[1], *recipe.hidden, outputs)


def plain_jax(recipe: jn.Recipe, data: jn.Dataset) -> Run:
    """jax.grad and optax.adam in a scan, keeping no history. It gives the network and its loss."""
    x, y = jnp.asarray(data.x), jnp.asarray(data.y)
    shapes = list(pairwise(sizes_of(recipe, data)))
    activation = getattr(jax.nn, str(recipe.activation))
    initializer = jax.nn.initializers.he_uniform if recipe.activation == "relu" else None
    draw = (initializer or jax.nn.initializers.glorot_uniform)()
    optimizer = optax.adam(recipe.learning_rate)

    def loss(params: Any, x: jax.Array, y: jax.Array) -> Any:
        for weights, bias in params[:-1]:
            x = activation(x @ weights + bias)
        z = x @ params[-1][0] + params[-1][1]
        if recipe.loss == "cross_entropy":
            return optax.softmax_cross_entropy_with_integer_labels(z, y.astype(int)).mean()
        each = optax.squared_error if recipe.loss == "mse" else optax.sigmoid_binary_cross_entropy
        return each(z[:, 0], y).mean()

    def train(key: jax.Array) -> Any:
        order_key, *keys = jax.random.split(key, len(shapes) + 1)
        params = [(draw(k, s), jnp.zeros(s[1])) for k, s in zip(keys, shapes, strict=True)]

        def step(state: Any, batch: Any) -> Any:
            updates, moments = optimizer.update(jax.grad(loss)(state[0], *batch), state[1])
            return (optax.apply_updates(state[0], updates), moments), None

        def epoch(state: Any, key: Any) -> Any:
            if recipe.batch_size is None:
                return step(state, (x, y))
            order = jax.random.permutation(key, len(x)).reshape(-1, recipe.batch_size)
            return jax.lax.scan(lambda state, rows: step(state, (x[rows], y[rows])), state, order)

        epoch_keys = jax.random.split(order_key, recipe.epochs) if recipe.batch_size else None
        start = (params, optimizer.init(params))
        (params, _), _ = jax.lax.scan(epoch, start, epoch_keys, length=recipe.epochs)
        return params, loss(params, x, y)

    return train


def plain_model(recipe: jn.Recipe, data: Any) -> Run:
    """The same loop for a user's model, under mse: on all of a dataset, or on a task's new rows."""
    assert recipe.model is not None
    model, optimizer = recipe.model, optax.adam(recipe.learning_rate)
    is_task = not isinstance(data, jn.Dataset)

    def loss(params: Any, knobs: Any, key: jax.Array, training: bool = True) -> Any:
        if is_task:
            x, y = data.draw(key, data.rows, **knobs)
            return jnp.mean((jax.vmap(model.apply, (None, 0))(params, x) - y) ** 2)
        keys = jax.random.split(key, len(data)) if training else None
        z = jax.vmap(lambda x, key: model.apply(params, x, key=key, **knobs))(data.x, keys)
        return jnp.mean((z[:, 0] - data.y) ** 2)

    def train(key: jax.Array) -> Any:
        (first, last, rest), knobs = jax.random.split(key, 3), dict(recipe.knobs)

        def step(state: Any, key: jax.Array) -> Any:
            updates, moments = optimizer.update(jax.grad(loss)(state[0], knobs, key), state[1])
            return (optax.apply_updates(state[0], updates), moments), None

        params = model.init(first)
        keys = jax.random.split(rest, recipe.epochs)
        (params, _), _ = jax.lax.scan(step, (params, optimizer.init(params)), keys)
        return params, loss(params, knobs, last, training=False)

    return train


def torch_func(recipe: jn.Recipe, data: jn.Dataset, seeds: int) -> Trainer:
    """torch.func.vmap of torch.func.grad, with torch.optim.Adam on the stacked parameters."""
    import torch
    from torch.nn import functional

    torch_device = "cuda" if jn.find_devices()[0].platform == "gpu" else "cpu"
    x, y = (torch.tensor(a, dtype=torch.float32, device=torch_device) for a in (data.x, data.y))
    activation = getattr(torch, str(recipe.activation))

    def loss(params: Any, x: Any, y: Any) -> Any:
        for weights, bias in params[:-1]:
            x = activation(x @ weights + bias)
        z = x @ params[-1][0] + params[-1][1]
        if recipe.loss == "cross_entropy":
            return functional.cross_entropy(z, y.long())
        if recipe.loss == "mse":
            return functional.mse_loss(z[:, 0], y)
        return functional.binary_cross_entropy_with_logits(z[:, 0], y)

    def layer(inputs: int, outputs: int) -> Any:
        limit = (6 / (inputs if recipe.activation == "relu" else inputs + outputs)) ** 0.5
        weights = torch.empty(seeds, inputs, outputs, device=torch_device).uniform_(-limit, limit)
        return [weights, torch.zeros(seeds, outputs, device=torch_device)]

    def train() -> Any:
        torch.manual_seed(0)
        params = [layer(*shape) for shape in pairwise(sizes_of(recipe, data))]
        leaves = jax.tree.leaves(params)
        optimizer = torch.optim.Adam(leaves, recipe.learning_rate)
        axis = 0 if recipe.batch_size else None
        gradient = torch.func.vmap(torch.func.grad(loss), (0, axis, axis))
        for _ in range(recipe.epochs):
            batches = [(x, y)]
            if recipe.batch_size:
                order = torch.rand(seeds, len(x), device=torch_device).argsort()
                batches = [(x[rows], y[rows]) for rows in order.split(recipe.batch_size, dim=1)]
            for batch in batches:
                gradients = jax.tree.leaves(gradient(params, *batch))
                for leaf, leaf_gradient in zip(leaves, gradients, strict=True):
                    leaf.grad = leaf_gradient
                optimizer.step()
        return torch.func.vmap(loss, (0, None, None))(params, x, y).cpu().numpy()

    return train


def scikit_learn(recipe: jn.Recipe, data: jn.Dataset, seeds: int) -> Trainer:
    """MLPClassifier or MLPRegressor, a seed at a time, with early stopping off."""
    from sklearn import exceptions, metrics, neural_network

    def train(seed: int) -> Any:
        numbers = recipe.loss == "mse"
        model = (neural_network.MLPRegressor if numbers else neural_network.MLPClassifier)(
            hidden_layer_sizes=recipe.hidden,
            activation=recipe.activation,
            alpha=0,
            batch_size=recipe.batch_size or len(data),
            learning_rate_init=recipe.learning_rate,
            max_iter=recipe.epochs,
            n_iter_no_change=recipe.epochs,
            random_state=seed,
        )
        with warnings.catch_warnings(action="ignore", category=exceptions.ConvergenceWarning):
            model.fit(data.x, data.y)
        if numbers:
            return metrics.mean_squared_error(data.y, model.predict(data.x))
        return metrics.log_loss(data.y, model.predict_proba(data.x))

    return lambda: np.array([train(seed) for seed in range(seeds)])
