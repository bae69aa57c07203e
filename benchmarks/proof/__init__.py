"""Whether a build trains a better policy. nbs/proof.ipynb runs this, and docs/proof.md has the method."""
