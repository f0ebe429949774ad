"""Records each module's outputs and gradients while a model runs."""
