"""`check`: a user's own model, in no framework's terms. Each framework has an adapter below."""
