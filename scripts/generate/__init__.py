"""Rewrites what is derived from protocol/openrpc.json. CONTRIBUTING.md says what that is."""
