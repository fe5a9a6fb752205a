"""What every source hands to every view: runs and reports, and how they go to JSON and back."""
