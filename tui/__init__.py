"""The Textual app and its charts. Nothing here does arithmetic on weights."""
