"""The public functions. The command line is a thin face over them, and takes its options from theirs.

What does the work is imported only when it is asked for, which keeps a plain listing quick.
"""
