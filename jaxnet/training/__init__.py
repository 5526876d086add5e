"""Training one network: data, optimizers, the recipe, batches and the loop."""
