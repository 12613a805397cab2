"""One package for each shim, named after its folder under shims/. See ../README.md."""
