"""Which of two learning rates is better for rejax's PPO on CartPole? The library is unchanged."""

from typing import Any

import jax
import numpy as np
import rejax
from matplotlib.figure import Figure

import jaxnet as jn

RATES, STEPS_PER_EVALUATION = (3e-4, 3e-3), 4096


def run(key: jax.Array, learning_rate: float, evaluations: int = 5) -> Any:
    agent = rejax.PPO.create(
        env="CartPole-v1",
        learning_rate=learning_rate,
        num_envs=4,
        num_steps=128,
        num_minibatches=4,
        total_timesteps=evaluations * STEPS_PER_EVALUATION,
        eval_freq=STEPS_PER_EVALUATION,
    )
    _, (_, returns) = agent.train(key)
    rewards = returns.mean(axis=1)
    return {"reward": rewards[-1], "rewards": rewards}


def study(seeds: int = 32, **knobs: list[int]) -> jn.SweepResult:
    return jn.sweep(run, seeds=seeds, grid={"learning_rate": RATES, **knobs}, maximize="reward")


if __name__ == "__main__":
    result = study()
    print(f"On the {result.environment['backend']} backend:")
    print(jn.compare(result, {"learning_rate": RATES[1]}, {"learning_rate": RATES[0]}))
    figure = Figure((6, 3.5), layout="constrained")
    ax = figure.subplots()
    for rate, colour in zip(RATES, ("C0", "C1"), strict=True):
        rewards = result.curves["rewards"][result.where(learning_rate=rate)]
        steps = STEPS_PER_EVALUATION * np.arange(rewards.shape[1])
        ax.plot(steps, rewards.T, colour, alpha=0.15, linewidth=1)
        ax.plot(steps, rewards.mean(axis=0), colour, linewidth=2.5, label=f"{rate:g}")
    ax.set(xlabel="steps in the environment", ylabel="mean reward of 128 episodes")
    ax.legend(title="learning rate")
    figure.savefig("ppo.png", dpi=100)
