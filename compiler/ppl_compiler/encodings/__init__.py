"""Turns the model into formulas and packet sets."""
