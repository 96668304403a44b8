"""A correlated normal confined to a triangle, by two methods. Writes truncated_normal.png."""

import matplotlib.pyplot as plt

from stanglm.samplers import truncated_normal

mean, cov = [0, 0], [[1, 0.8], [0.8, 1]]
# z1 >= 0, z2 >= -1 and z1 + z2 <= 2, written as A z <= b.
A, b = [[-1, 0], [0, -1], [1, 1]], [0, 1, 2]

figure, panels = plt.subplots(1, 2, figsize=(8, 4), sharey=True, layout="constrained")
for method, axes in zip(["gibbs", "hit_and_run"], panels, strict=True):
    draws = truncated_normal(mean, cov, A, b, method, seed=1).draws.reshape(-1, 2)
    print(f"{method:12} mean {draws.mean(axis=0).round(3)}, sd {draws.std(axis=0).round(3)}")
    axes.scatter(*draws.T, s=2, alpha=0.4)
    axes.plot([0, 3, 0, 0], [-1, -1, 2, -1], "k", linewidth=1)
    axes.set(title=method, xlabel="z1", ylabel="z2")
figure.savefig("truncated_normal.png")
