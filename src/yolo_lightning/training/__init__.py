"""What Lightning needs to train a network."""
