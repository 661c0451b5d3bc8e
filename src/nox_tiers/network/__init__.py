"""A tier's way to other hosts. Each name that it uses is refused, passed through or served."""
