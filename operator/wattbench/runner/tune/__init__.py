"""Which settings a tune launches next. Pure."""
