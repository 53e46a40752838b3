"""The successors of DSGD as their papers print them, in matrix form. Row i of X is worker i's parameters.

`G(X, t)` stacks the workers' stochastic gradients, and `Ws[t]` is step t's mixing matrix.
"""

import numpy as np
import plain


def dsgd(X, G, Ws, eta):
    for t, W in enumerate(Ws):
        X = W @ X - eta * G(X, t)
    return X


def gradient_tracking(X, G, Ws, eta):
    Y = old = G(X, 0)
    for t, W in enumerate(Ws):
        X = W @ (X - eta * Y)
        new = G(X, t + 1)
        Y, old = W @ Y + new - old, new
    return X


def exact_diffusion(X, G, Ws, eta):
    psi = X
    for t, W in enumerate(Ws):
        psi, old_psi = X - eta * G(X, t), psi
        X = (np.eye(len(W)) + W) / 2 @ (psi + X - old_psi)
    return X


def push_sum(U, G, Ws, eta):
    mass = np.ones((len(U), 1))
    for t, W in enumerate(Ws):
        U, mass = W @ (U - eta * G(U / mass, t)), W @ mass
    return U / mass


def momentum(X, G, Ws, eta, beta=0.7):
    M = 0 * X
    for t, W in enumerate(Ws):
        X, old = W @ (X - eta * (beta * M + G(X, t))), X
        M = beta * M + (1 - beta) * (old - X) / eta
    return X


def diging(X, G, Ws, eta):
    Y = old = G(X, 0)
    for t, W in enumerate(Ws):
        X = W @ X - eta * Y
        new = G(X, t)
        Y, old = W @ Y + new - old, new
    return X


def choco(X, G, Ws, eta, compress, gamma=0.4, beta=0):
    public, M = X, 0 * X
    for t, W in enumerate(Ws):
        M = beta * M + G(X, t)
        X = X - eta * M
        if np.count_nonzero(W) > len(W):  # not a local step
            public = public + [compress(row) for row in X - public]
            X = X + gamma * (W @ public - public)
    return X


def top_2(v):
    kept = np.argsort(-abs(v.astype(np.float32)), kind="stable")[:2]
    return np.where(np.isin(range(len(v)), kept), v.astype(np.float32), 0)


def three_bits(v):
    levels = np.floor(3.5 * v / np.float32(abs(v).max()) + 4).clip(0, 7) - 3.5
    return np.float32(v @ levels / (levels @ levels)) * levels


def with_failures(W, t, probability, seed):
    W, n = W.copy(), len(W)
    for i, j in zip(*np.nonzero(np.triu(W, 1)), strict=True):
        if plain.uniform(seed, 5, int(t * n * n + i * n + j)) < probability:
            W[i, i], W[j, j], W[i, j], W[j, i] = W[i, i] + W[i, j], W[j, j] + W[i, j], 0, 0
    return W


def adam(X, G, Ws, eta, beta1=0.9, beta2=0.999, mixes_v=False):
    M, V = 0 * X, 0 * X
    for t, W in enumerate(Ws):
        g = G(X, t)
        M, V = beta1 * M + (1 - beta1) * g, beta2 * V + (1 - beta2) * g**2
        X = W @ (X - eta * M / (1 - beta1 ** (t + 1)) / (np.sqrt(V / (1 - beta2 ** (t + 1))) + 1e-8))
        V = W @ V if mixes_v else V
    return X
