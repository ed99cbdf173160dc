"""Taking up the checks on an old rule set: ignore comments and baselines."""
