"""What every agent has, whatever its algorithm: assembly, the loop, saving and loading."""
