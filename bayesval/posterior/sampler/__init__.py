"""NUTS through nutpie, with convergence checks."""
