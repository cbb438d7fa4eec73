"""Weights between torch and Paddle: group them into layers, decide each layer's kind, map each weight."""
