"""
Trade accuracy against fairness
===============================

A lender's forest approves one group of applicants far more often than another. Some of its trees
lean on that difference more than others, so choosing and weighting trees can narrow the gap without
training anything again. This example defines that as a new problem, searches it, and checks the
answer on rows that the search never saw.
"""

# %%
# The data and the forest
# -----------------------
# Repayment depends on income and savings. Group 1 earns less, and the postcode gives the group
# away. The forest never sees the group itself. One part of the rows trains it, a second guides
# the search, and a third is kept for the test.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from evoens import Constraint, Objective, Pool, check_problem, search
from evoens.operators import Box, Product, Subset
from evoens.problems import Problem

rng = np.random.default_rng(0)
group = rng.integers(2, size=9000)
income, savings, years_employed, noise = rng.standard_normal((4, 9000))
income -= 1.2 * group
postcode = group + 0.5 * rng.standard_normal(9000)
X = np.column_stack([income, savings, years_employed, postcode])
y = (income + savings + 0.7 * years_employed + 0.6 * noise > -0.6).astype(int)

training, selection, test = np.split(np.arange(9000), 3)
forest = RandomForestClassifier(60, max_depth=4, max_features=1, random_state=0)
forest.fit(X[training], y[training])


# %%
# The problem
# -----------
# A problem is a space of genomes and a method that scores a batch of them. Here a genome says which
# trees are kept and how much each weighs. The objectives are accuracy and the gap between the two
# groups' approval rates. Approving everybody, or nobody, would close the gap, so a constraint
# keeps the overall rate near one half.
class FairSelection(Problem):
    objectives = ("accuracy", Objective(name="gap", direction="min"))
    constraints = (Constraint("approved", at_least=0.45, at_most=0.55),)

    def __init__(self, pool, group):
        self.pool, self.group = pool, group
        self.space = Product(kept=Subset(len(pool)), weight=Box(0.05, 1, len(pool)))

    def decode(self, genome):
        part = self.space.split(genome)
        weights = part["kept"] * part["weight"]
        return weights / weights.sum(axis=-1, keepdims=True)

    def evaluate(self, genomes):
        approved = self.decode(genomes) @ self.pool.predictions[:, :, 1] > 0.5
        accuracy = (approved == self.pool.y).mean(axis=1)
        rates = [approved[:, self.group == value].mean(axis=1) for value in (0, 1)]
        return np.column_stack([accuracy, abs(rates[0] - rates[1]), approved.mean(axis=1)])


def problem_on(rows):
    return FairSelection(Pool.from_estimator(forest, X[rows], y[rows]), group[rows])


problem, on_test_rows = problem_on(selection), problem_on(test)
check_problem(problem)

# %%
# The search
# ----------
# Any strategy that reads a trade-off will do. Its archive holds the best of all that it tried.
front = search(problem, "nsga2", 20_000, random_state=0).archive

# %%
# Choosing, and then testing
# --------------------------
# We take the most accurate ensemble whose gap is at most 15 points. The choice is made on the
# selection rows alone; the test rows only say how well it holds.
chosen = front.best("accuracy", within={"gap": 0.15})
whole = problem.space.join(kept=np.ones(60, dtype=bool), weight=np.ones(60))
tested = on_test_rows.evaluate(np.array([whole, chosen]))

for name, genome, (accuracy, gap, _) in zip(
    ("Whole", "Chosen"), (whole, chosen), tested, strict=True
):
    trees = np.count_nonzero(problem.decode(genome))
    print(f"{name}: {trees} trees, test accuracy {accuracy:.1%}, test gap {gap:.1%}")

# %%
# The picture shows the price of fairness. The test points lie a little behind those of the
# selection rows, to which the search has fitted itself: quote the test figures.
_, ax = plt.subplots(layout="constrained")
on_test = front.rescore(on_test_rows).values
ax.plot(front.values[:, 1], front.values[:, 0], ".-", label="front, selection rows")
ax.plot(on_test[:, 1], on_test[:, 0], ".", label="the same ensembles, test rows")
ax.plot(tested[0, 1], tested[0, 0], "ks", label="whole forest, test rows")
ax.plot(tested[1, 1], tested[1, 0], "k*", markersize=14, label="chosen, test rows")
ax.set(xlabel="Gap between the groups' approval rates", ylabel="Accuracy")
ax.legend()
plt.show()
