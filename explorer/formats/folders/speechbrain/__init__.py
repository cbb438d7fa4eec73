"""SpeechBrain's checkpoints: a folder with CKPT.yaml, and a .ckpt file for each object."""
