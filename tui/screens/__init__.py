"""The screens: a simulation, a race, a model and a result of `scale`. Each arranges some panes."""
