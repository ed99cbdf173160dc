"""What the inputs mean: packets, tables, topologies, policies and findings, and a solver-free evaluator."""
