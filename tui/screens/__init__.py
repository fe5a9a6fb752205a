"""The three screens: a simulation, a race and a model. Each arranges some panes."""
