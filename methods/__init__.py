"""The loops that turn subproblems and relaxations into points, bounds and proofs."""
