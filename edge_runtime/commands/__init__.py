"""One module a command. Each has `register(app)`, and imports what is slow only when it runs."""
