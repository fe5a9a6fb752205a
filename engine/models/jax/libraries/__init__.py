"""Each library's module as a `PureModel`."""
