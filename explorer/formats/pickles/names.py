"""The classes and functions that we name ourselves, in records that we make and files that we write."""

from functools import cache

from explorer.core.objects import Global

named = cache(Global.named)
