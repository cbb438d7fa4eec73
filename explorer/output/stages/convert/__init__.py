"""Stages that carry weights and optimizers over to the other framework."""
