"""What algorithms are composed of: advantages, minibatches, target networks and the like."""
