"""The code that builds an optimizer's groups. Torch pairs state by position, so new groups need a new script.

Text from the file enters the code only through repr().
"""
