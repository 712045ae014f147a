"""Which settings a tune launches next, and how far it has got."""
