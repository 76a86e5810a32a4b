"""The console and its JSON API. They need the `server` extra."""
