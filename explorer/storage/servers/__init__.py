"""A module for each kind of server. To add one, write a `base.Server` and give it a row in `registry`."""
