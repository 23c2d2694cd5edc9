"""Forms and multistage panels that were assembled beforehand."""
