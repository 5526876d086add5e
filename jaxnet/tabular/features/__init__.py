"""From a typed table to what is learnt from: inputs, targets and folds."""
