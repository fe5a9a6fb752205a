"""The sizes by which the judge and the repair go, in decades: powers of ten."""

NOTABLE_DECADES = 0.3
"""A factor of two. Two sizes that are closer count as the same."""

RESIZED_DECADES = 0.5
"""Sound schemes differ by less: PyTorch's default is 0.39 decades below He's."""

FAR_DECADES = 0.7
"""A factor of five. No common scheme, and no standardized input, is so far from what is needed."""

WARNING_DECADES = 1
ERROR_DECADES = 2
