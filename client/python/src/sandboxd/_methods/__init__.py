"""The protocol's methods as plans, one module for each family. Client and Sandbox bind them."""
