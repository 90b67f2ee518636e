"""An MCP server that gives a model one sandbox."""
