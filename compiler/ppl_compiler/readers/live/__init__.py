"""Pulls the topology and tables of a running network, as files that the other readers take."""
