from tests.analysis.runs import basicsr_run  # noqa: F401  # MOVED
