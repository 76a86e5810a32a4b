"""Finding precedents, and what follows from them: the vote, novelty and reasons."""
