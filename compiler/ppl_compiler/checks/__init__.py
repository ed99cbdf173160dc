"""One question each, from the model to findings."""
