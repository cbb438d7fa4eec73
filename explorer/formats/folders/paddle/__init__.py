"""The folders of Paddle and of its trainers."""
