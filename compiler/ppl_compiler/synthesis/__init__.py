"""From policies to the tables that enforce them."""
