"""Getting what a run needs, once: Python, the binary, the runtimes and the host tools."""
