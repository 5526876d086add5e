"""A multilayer perceptron: activations, losses, initializers, forward pass and backprop."""
