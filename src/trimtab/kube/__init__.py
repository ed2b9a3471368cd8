"""The API server: credentials, the client, and the types that travel over it."""
