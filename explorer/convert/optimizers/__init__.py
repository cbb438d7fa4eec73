"""Optimizer state between torch and Paddle. Each buffer follows the mapping of its weight."""
