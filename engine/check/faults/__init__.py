"""What is wrong with a traced model: the judge's findings, and those that only a real model has."""
