"""Programs that know nothing of jaxnet, most of them written with other libraries.

Each function gives a function of one run's key. They need `pip install -e '.[examples]'`.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

Run = Callable[[jax.Array], Any]


def _adam(init: Run, loss: Callable[[Any, jax.Array], Any], rate: float, steps: int) -> Run:
    """The run gives its loss at every step."""
    adam = optax.adam(rate)

    def run(key: jax.Array) -> Any:
        def step(state: Any, key: jax.Array) -> Any:
            params, moments = state
            value, slopes = jax.value_and_grad(loss)(params, key)
            moves, moments = adam.update(slopes, moments)
            return (optax.apply_updates(params, moves), moments), value

        keys = jax.random.split(key, 1 + steps)
        params = init(keys[0])
        return jax.lax.scan(step, (params, adam.init(params)), keys[1:])[1]

    return run


def cnn() -> Run:
    """Three strided convolutions of 25 channels, on signals of 40 samples, in batches of 100."""
    from flax import linen

    class Network(linen.Module):
        @linen.compact
        def __call__(self, signals: jax.Array) -> jax.Array:
            for taps in (5, 3, 3):
                signals = linen.relu(linen.Conv(25, (taps,), strides=2, padding=1)(signals))
            return linen.Dense(10)(signals.reshape(signals.shape[0], -1))

    random = np.random.default_rng(0)
    signals = jnp.array(random.standard_normal((4000, 40, 1), np.float32))
    labels = jnp.array(random.integers(0, 10, len(signals)))

    def loss(params: Any, key: jax.Array) -> Any:
        batch = jax.random.choice(key, len(signals), (100,))
        logits = Network().apply(params, signals[batch])
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels[batch]).mean()

    return _adam(lambda key: Network().init(key, signals[:1]), loss, rate=0.01, steps=50)


def kalman() -> Run:
    """A filter tracks a point in a plane through 1,000 noisy sightings."""
    motion, sensor = np.kron([[1, 0.1], [0, 1]], np.eye(2)), np.eye(2, 4)

    def update(belief: Any, sighting: jax.Array) -> Any:
        state, covariance = belief
        state, covariance = motion @ state, motion @ covariance @ motion.T + np.eye(4) / 100
        innovation = sensor @ covariance @ sensor.T + np.eye(2) / 10
        gain = covariance @ sensor.T @ jnp.linalg.inv(innovation)
        state += gain @ (sighting - sensor @ state)
        return (state, covariance - gain @ sensor @ covariance), None

    def run(key: jax.Array) -> Any:
        doubt, path = jax.random.split(key)
        prior = jnp.zeros(4), jax.random.uniform(doubt, minval=1, maxval=2) * jnp.eye(4)
        sightings = jnp.cumsum(jax.random.normal(path, (1000, 2)), axis=0)
        (state, _), _ = jax.lax.scan(update, prior, sightings)
        return state

    return run


def gru() -> Run:
    """Twelve units learn the parity of 8 bits. Their first weights come from a QR."""
    from flax import linen

    class Network(linen.Module):
        @linen.compact
        def __call__(self, bits: jax.Array) -> jax.Array:
            states: Any = linen.RNN(linen.GRUCell(12))(bits)
            return linen.Dense(1)(states[:, -1])

    def loss(params: Any, key: jax.Array) -> Any:
        bits = jax.random.bernoulli(key, shape=(32, 8, 1)).astype(float)
        logits = Network().apply(params, bits)
        return optax.sigmoid_binary_cross_entropy(logits, bits.sum(axis=1) % 2).mean()

    return _adam(lambda key: Network().init(key, jnp.ones((1, 8, 1))), loss, rate=0.03, steps=200)


def pinn() -> Run:
    """A 1-16-16-1 network solves Poisson's equation at 32 points, by its second derivative."""
    points = jnp.linspace(0, 1, 32)

    def init(key: jax.Array) -> Any:
        shapes, draw = list(pairwise((1, 16, 16, 1))), jax.nn.initializers.lecun_normal()
        keys = jax.random.split(key, len(shapes))
        return [
            (draw(k, shape), jnp.zeros(shape[1])) for k, shape in zip(keys, shapes, strict=True)
        ]

    def loss(layers: Any, _: jax.Array) -> Any:
        def solution(x: Any) -> Any:
            *hidden, (last, offset) = layers
            values = jnp.atleast_1d(x)
            for weights, bias in hidden:
                values = jnp.tanh(values @ weights + bias)
            return jnp.sum(values @ last + offset)

        source = jnp.pi**2 * jnp.sin(jnp.pi * points)
        residuals = jax.vmap(jax.grad(jax.grad(solution)))(points) + source
        return jnp.mean(residuals**2) + 10 * sum(solution(end) ** 2 for end in (0.0, 1.0))

    return _adam(init, loss, rate=0.003, steps=1000)


def attention() -> Run:
    """One block of a transformer, 16 wide, learns to recall the token before last."""
    from flax import linen

    class Network(linen.Module):
        @linen.compact
        def __call__(self, tokens: jax.Array) -> jax.Array:
            stream = linen.Embed(11, 16)(tokens) + linen.Embed(8, 16)(jnp.arange(8))
            attend = linen.MultiHeadDotProductAttention(num_heads=2)
            stream += attend(linen.LayerNorm()(stream), mask=linen.make_causal_mask(tokens))
            widened = linen.Dense(32)(linen.LayerNorm()(stream))
            stream += linen.Dense(16)(linen.gelu(widened))
            return linen.Dense(11)(stream)

    def loss(params: Any, key: jax.Array) -> Any:
        tokens = jax.random.choice(key, 11, (16, 8))
        logits: Any = Network().apply(params, tokens)
        return optax.softmax_cross_entropy_with_integer_labels(logits[:, 2:], tokens[:, :-2]).mean()

    return _adam(lambda key: Network().init(key, jnp.ones((1, 8), int)), loss, rate=0.01, steps=100)


def nuts() -> Run:
    """BlackJAX takes 300 draws from the posterior of a logistic regression with 8 weights."""
    import blackjax

    random = np.random.default_rng(0)
    x, y = random.standard_normal((100, 8), np.float32), random.integers(0, 2, 100)

    def log_posterior(weights: jax.Array) -> Any:
        misfit = optax.sigmoid_binary_cross_entropy(x @ weights, y).sum()
        return -misfit - jnp.sum(weights**2) / 2

    sampler = blackjax.nuts(log_posterior, step_size=0.1, inverse_mass_matrix=jnp.ones(8))

    def draw(state: Any, key: jax.Array) -> Any:
        state, _ = sampler.step(key, state)
        return state, state.position

    def run(key: jax.Array) -> Any:
        _, draws = jax.lax.scan(draw, sampler.init(jnp.zeros(8)), jax.random.split(key, 300))
        return draws.mean(axis=0)

    return run


def lorenz() -> Run:
    """Diffrax solves Lorenz's equations with adaptive steps, and its error checks on."""
    import diffrax

    def velocity(time: Any, point: Any, rho: Any) -> Any:
        x, y, z = point
        return jnp.stack([10 * (y - x), x * (rho - z) - y, x * y - 8 / 3 * z])

    def run(key: jax.Array) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(velocity),
            diffrax.Tsit5(),
            t0=0,
            t1=10,
            dt0=0.01,
            y0=jnp.eye(3)[0],
            args=21 * jax.random.uniform(key),
            stepsize_controller=diffrax.PIDController(rtol=1e-5, atol=1e-5),
        ).ys

    return run


def cma() -> Run:
    """evosax's CMA-ES goes down a bowl in 8 dimensions, for 100 generations of 16."""
    from evosax.algorithms import CMA_ES

    origin = jnp.zeros(8)
    search = CMA_ES(population_size=16, solution=origin)
    defaults = search.default_params

    def run(key: jax.Array) -> Any:
        def generation(number: jax.Array, state: Any) -> Any:
            keys = jax.random.split(jax.random.fold_in(key, number))
            points, state = search.ask(keys[0], state, defaults)
            heights = jnp.sum((points - 1) ** 2, axis=1)
            return search.tell(keys[1], points, heights, state, defaults)[0]

        return jax.lax.fori_loop(0, 100, generation, search.init(key, origin, defaults)).mean

    return run


def ppo(steps: int = 16_384) -> Run:
    """rejax's PPO on CartPole, with its two hidden layers of 64, and no evaluation."""
    import rejax

    agent = rejax.PPO.create(
        env="CartPole-v1",
        agent_kwargs={"activation": "tanh"},
        learning_rate=1e-3,
        num_envs=4,
        num_steps=128,
        num_minibatches=4,
        num_epochs=4,
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
    ).replace(eval_callback=lambda *_: None)

    def run(key: jax.Array) -> Any:
        trained, _ = agent.train(key)
        return trained.actor_ts.params

    return run


# Each with how many runs the benchmark takes.
PROGRAMS = {
    each.__name__: (each, runs)
    for each, runs in [
        (cnn, 32),
        (kalman, 1024),
        (gru, 64),
        (pinn, 64),
        (attention, 64),
        (nuts, 256),
        (lorenz, 16_384),
        (cma, 256),
        (ppo, 64),
    ]
}
