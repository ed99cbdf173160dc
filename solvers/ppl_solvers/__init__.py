"""Formulas over bit-vector variables, and the engines that decide them. Nothing here knows of networks."""
