"""What the engine computes. Each file opens with its equations, in which level 0 is finest."""
