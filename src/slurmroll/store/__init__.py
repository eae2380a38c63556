"""What Redis holds: requests, their order, and the state of each step."""
