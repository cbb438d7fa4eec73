"""The keys under which the program leaves notes for itself in a file's metadata."""

# What Paddle's layout cannot express, for the conversion back.
ROUND_TRIP_KEY = "torch_layers"

# In a .pdopt that we converted: what the inferred names of its parameters rest on.
INFERRED_STATE = "state_matched_by"

# In a .pdopt whose master weights hold no more than the weights do.
COPIED_MASTERS = "master_weights_copied"
