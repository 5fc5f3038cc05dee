"""The `python` tool: CPython, compiled to WebAssembly, on wasmtime in a helper process."""
