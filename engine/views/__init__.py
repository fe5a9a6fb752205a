"""Results to share: charts for a paper or a slide, and tables for a notebook."""
