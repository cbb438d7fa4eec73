"""The overview, which stands beside the tree while no tensor or value is selected."""
