"""Conversion between torch and Paddle: a model's weights, and its optimizer's state."""
