"""torch and Paddle side by side: layer rules, the evidence for each, and optimizer pairs."""
