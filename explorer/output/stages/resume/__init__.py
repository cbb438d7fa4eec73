"""Takes the optimizers along with a fit that stays in one framework, so that the run resumes."""
