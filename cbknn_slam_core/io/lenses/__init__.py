"""The names that programs give to lens models and their terms."""
