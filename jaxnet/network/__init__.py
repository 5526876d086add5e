"""What one MLP is: activations, losses, initializers, forward, backprop and its check."""
