"""How one network learns: data, optimizers, the recipe, batches and the loop."""
