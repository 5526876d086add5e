"""Pictures of a sweep. Each function draws on the axes that it is given, and returns them."""
