"""Models on the meta device, whose weights are drawn when they are needed and then let go."""
