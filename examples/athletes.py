"""Cluster the AIS athletes, and list those whose cluster is in doubt."""

import bayesmix as bm

athletes = bm.datasets.load("ais")
fit = bm.Mixture("skew_t", n_components=2).fit(athletes[["BMI", "LBM", "Bfat"]], seed=1)
print(fit)

athletes = athletes.assign(cluster=fit.labels, probability=fit.membership.max(axis=1))
print(athletes.nsmallest(10, "probability")[["sport", "sex", "BMI", "LBM", "Bfat", "cluster", "probability"]])
