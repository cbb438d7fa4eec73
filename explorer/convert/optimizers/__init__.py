"""Optimizer state between torch and Paddle."""
