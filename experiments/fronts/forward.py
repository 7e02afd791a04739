"""A strategy that does not search, to show how much of a front its start already had."""


class StartOnly:
    """Scores the genomes that it is started from, here the paths of forward selection."""

    def run(self, problem, budget, rng):
        genomes = budget.first_genomes(1, rng)
        budget.report(genomes, budget.evaluate(genomes))
