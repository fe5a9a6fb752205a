"""From per-layer figures to findings: what happened, why, and what to change."""
