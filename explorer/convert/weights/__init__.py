"""Weights between torch and Paddle: what each layer is, and how it differs."""
