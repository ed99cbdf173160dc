"""Audits of another domain: a signed request, a signed reply that holds only the agreed traffic, and a verdict."""
