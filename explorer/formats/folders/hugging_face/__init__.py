"""The folders of transformers, accelerate and diffusers."""
