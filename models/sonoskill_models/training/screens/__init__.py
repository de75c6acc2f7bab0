"""Training the screen networks, on composed screens alone."""
