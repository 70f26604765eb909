"""The fitted model's methods, shared by both backends."""
