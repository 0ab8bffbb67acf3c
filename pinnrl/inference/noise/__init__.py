"""The distributions of the data: families for one observation, and blocks that join observations."""
