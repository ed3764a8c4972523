"""Each structure's constraint and parameter count, from its definition alone."""

import numpy as np

import bayesmix as bm
from bayesmix.structures import members

GROUPS = "eigen", "mixtrv", "bgmm", "factor:2", "common_factor:2", "subspace:2", "cholesky"
EVERY = [each for group in GROUPS for each in members(group) if not getattr(each, "undecided", False)]
EVERY += [bm.Cholesky("VVA", band=1), bm.Cholesky("EVI", band=2)]
EVERY += [bm.Subspace(name, (2, 1, 2)) for name in bm.Subspace.names if name.endswith("Dk")]


def same(values):
    """Across components, which are the first axis."""
    values = np.asarray(values)
    return np.allclose(values, values[:1], rtol=1e-6, atol=1e-6 * np.abs(values).max())


def _diagonal_rule(entries, volume, shape):
    size = np.exp(np.log(entries).mean(axis=1, keepdims=True))
    relative = np.log(entries / size)
    return (volume == "V" or same(size)) and {"V": True, "E": same(1 + relative), "I": same(entries.T)}[shape]


def _diagonal_count(volume, shape, K, p):
    return {"E": 1, "V": K}[volume] + {"I": 0, "E": 1, "V": K}[shape] * (p - 1)


def _is_diagonal(matrices):
    sd = np.sqrt(np.diagonal(matrices, 0, 1, 2))
    return np.allclose(matrices / sd[:, None] / sd[..., None], np.eye(sd.shape[1]), atol=1e-6)


def _eigen(name, params, K, p):
    scale, (volume, shape, orientation) = params["scale"], name
    axes = {"I": np.eye(p), "E": np.linalg.eigh(scale[0])[1], "V": np.linalg.eigh(scale)[1]}[orientation]
    turned = axes.mT @ scale @ axes
    obeys = _is_diagonal(turned) and _diagonal_rule(np.diagonal(turned, 0, 1, 2), volume, shape)
    return obeys, K * p + _diagonal_count(volume, shape, K, p) + {"I": 0, "E": 1, "V": K}[orientation] * p * (
        p - 1
    ) // 2


def _mixtrv(name, params, K, p):
    sd, letters = np.sqrt(np.diagonal(params["scale"], 0, 1, 2)), {"F": "VV", "P": "VE", "H": "EE"}[name[1]]
    tied = params["weight"], None, params["scale"] / sd[:, None] / sd[..., None], params["loc"] / sd
    obeys = _diagonal_rule(sd, *letters) and all(same(tied[at]) for at in (0, 2, 3) if name[at] == "H")
    copies = [K if letter == "F" else 1 for letter in name]
    return obeys, copies[0] - K + _diagonal_count(*letters, K, p) + copies[2] * p * (p - 1) // 2 + copies[
        3
    ] * p


def _bgmm(name, params, K, p):
    scale = params["scale"]
    rules = [
        same(params["loc"]),
        same(scale),
        same(np.diagonal(scale, 0, 1, 2).T) and same(scale[:, *np.tril_indices(p, -1)].T),
        _is_diagonal(scale),
    ]
    entries = 1 + (name[3] == "D") if name[2] == "E" else p + (name[3] == "D") * p * (p - 1) // 2
    count = (K if name[0] == "D" else 1) * p + (K if name[1] == "D" else 1) * entries
    return all(rule for rule, letter in zip(rules, name) if letter != "D"), count


def _factor(model, params, K, p):
    name, q, common = model.name, model.n_factors, params["loadings"] @ params["loadings"].mT
    shape, volume = ({"C": "E", "U": "V"}[letter] for letter in (name[1], name[1 if len(name) == 3 else 2]))
    shape, left = "I" if name[-1] == "C" else shape, params["scale"] - common
    obeys = (
        _is_diagonal(left)
        and _diagonal_rule(params["uniqueness"], volume, shape)
        and (name[0] == "U" or same(common))
    )
    loadings = (K if name[0] == "U" else 1) * (p * q - q * (q - 1) // 2)
    return obeys and params["loadings"].shape[2] == q, K * p + loadings + _diagonal_count(volume, shape, K, p)


def _common_factor(model, params, K, p):
    q, spanned = model.n_factors, np.hstack([*params["loadings"], params["loc"].T])
    obeys = np.linalg.matrix_rank(spanned, rtol=1e-8) == q and same(params["uniqueness"])
    return obeys, p + q * (p + K) + K * q * (q + 1) // 2 - q * q


def _subspace(model, params, K, p):
    """The counts are McNicholas's Table 3."""
    d, (of_a, rest) = np.broadcast_to(model.n_dimensions, K), model.name[1:].split("B")
    sizes = np.linalg.eigvalsh(params["scale"])[:, ::-1]
    a = [own[:rank] for own, rank in zip(sizes, d)]
    rules = [
        all(same(own[rank:]) for own, rank in zip(sizes, d)),
        rest[0] == "k" or same(sizes[:, -1]),
        "j" in of_a or all(map(same, a)),
        "k" in of_a or same(a if "j" in of_a else sizes[:, 0]),
        "Qk" in rest or same(params["scale"]),
    ]
    axes = (d * (p - (d + 1) / 2))[: K if "Qk" in rest else 1].sum()
    count = axes + {"kj": d.sum(), "j": d[0], "k": K, "": 1}[of_a] + (K if rest[0] == "k" else 1)
    return all(rules), K * p + count + (K if rest.endswith("Dk") else 1)


def _cholesky(model, params, K, p):
    root, (lags, volume, shape), band = np.linalg.cholesky(params["scale"]), model.name, model.band or p - 1
    sd, shape = np.diagonal(root, 0, 1, 2), "I" if shape == "I" else volume
    lower = sd[..., None] * np.linalg.inv(root)
    obeys = _diagonal_rule(sd, volume, shape) and (lags == "V" or same(lower))
    count = (
        K * p
        + _diagonal_count(volume, shape, K, p)
        + (K if lags == "V" else 1) * (band * p - band * (band + 1) // 2)
    )
    return obeys and np.allclose(np.tril(lower, -band - 1), 0, atol=1e-7), count


def judged(covariance, params):
    """Whether one fit's parameters obey the structure, and how many a normal mixture would have."""
    K, p = params["loc"].shape
    if isinstance(covariance, str):
        rule = _eigen if len(covariance) == 3 else _mixtrv if covariance[0] in "FH" else _bgmm
    else:
        rule = globals()[f"_{covariance.prefix}"]
    obeys, count = rule(covariance, params, K, p)
    return bool(obeys), count + K - 1
