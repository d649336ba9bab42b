"""Gaussian noise that nobody can predict without the key, and that no packing of agents changes."""

import hashlib
import hmac
import math
import secrets
import struct
from dataclasses import dataclass

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from fedvec.arrays import Floats, Ints

KEY_BYTES = 32
_PAIR_BYTES = 12  # 64 bits for a radius and 32 for an angle
_PAIRS_AT_ONCE = 1 << 15  # few enough to stay in the CPU's cache


def new_key(noise_seed: int | None) -> bytes:
    """A key from the operating system or, to simulate privacy repeatably, from `noise_seed`."""
    if noise_seed is None:
        return secrets.token_bytes(KEY_BYTES)
    return hashlib.sha256(f"fedvec noise seed {noise_seed}".encode()).digest()


class NoiseSource:
    """Standard normals as a function of (key, purpose, agent, round, step).

    HMAC-SHA256 of the round, step and purpose keys AES-256 in counter mode, and the agent's id is the upper
    half of the counter. The same arguments give the same noise, so release at most one value under each.
    """

    def __init__(self, key: bytes, purpose: str) -> None:
        if len(key) != KEY_BYTES:
            raise ValueError(f"a noise key has {KEY_BYTES} bytes, not {len(key)}: make one with new_key()")
        self._key = key
        self.purpose = purpose

    def __repr__(self) -> str:
        return f"NoiseSource(purpose={self.purpose!r})"

    def normals(self, agents: Ints, round: int, step: int, size: int) -> Floats:
        """Independent draws for each of the agents' ids. [agents] -> float32 [agents, size]."""
        stream = self._stream(round, step, b"")
        pairs = (size + 1) // 2
        zeros = bytes(pairs * _PAIR_BYTES)
        ids = np.asarray(agents).tolist()
        normals = np.empty((len(ids), 2 * pairs), np.float32)
        at_once = 1 + _PAIRS_AT_ONCE // max(pairs, 1)
        for start in range(0, len(ids), at_once):
            rows = []
            for agent in ids[start : start + at_once]:
                stream.reset_nonce(struct.pack(">qq", agent, 0))
                rows.append(stream.update(zeros))
            bits = np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), len(zeros))
            radial, angular = bits[:, : 8 * pairs].view("<i8"), bits[:, 8 * pairs :].view("<i4")
            box_muller(radial, angular, out=normals[start : start + at_once])
        return normals[:, :size]

    def uniforms(self, agents: Ints, round: int, step: int, size: int) -> Floats:
        """As `normals`, and independent of them, but strictly between 0 and 1. float64 [agents, size]."""
        stream, zeros, rows = self._stream(round, step, b"\0"), bytes(8 * size), []
        for agent in np.asarray(agents).tolist():
            stream.reset_nonce(struct.pack(">qq", agent, 0))
            rows.append(stream.update(zeros))
        words = np.frombuffer(b"".join(rows), "<u8").reshape(len(rows), size)
        return ((words >> np.uint64(12)) + 0.5) * 2.0**-52

    def _stream(self, round: int, step: int, law: bytes) -> CipherContext:
        label = struct.pack(">qq", round, step) + law + self.purpose.encode()
        return Cipher(
            algorithms.AES256(hmac.digest(self._key, label, "sha256")), modes.CTR(bytes(16))
        ).encryptor()


def box_muller(radial: Ints, angular: Ints, out: Floats) -> None:
    """Fill `out` [rows, 2 pairs] with normals, from uniform int64 and int32 words [rows, pairs].

    The uniform behind a radius goes down to 2^-64, so the tail ends at 9.4σ and the mass that is missing is
    5e-20 a pair. With 32 bits it would end at 6.8σ, near enough to matter at δ = 1e-9.
    """
    radius = np.abs(radial.astype(np.float32))
    radius += 0.5
    radius *= 2.0**-63
    np.log(radius, out=radius)
    radius *= -2.0
    np.sqrt(radius, out=radius)
    angle = angular.astype(np.float32)
    angle *= math.pi * 2.0**-31
    pairs = radial.shape[1]
    np.multiply(radius, np.cos(angle), out=out[:, :pairs])
    np.multiply(radius, np.sin(angle), out=out[:, pairs:])


@dataclass(frozen=True)
class Protection:
    """DP-SGD's settings. The noise on a sum of clipped gradients has σ = noise_multiplier × clip_norm."""

    clip_norm: float
    noise_multiplier: float
    noise: NoiseSource

    def __post_init__(self) -> None:
        if not self.clip_norm > 0:
            raise ValueError(f"clip_norm must be above 0, not {self.clip_norm}")
        if not 0 <= self.noise_multiplier < math.inf:
            raise ValueError(f"noise_multiplier must be finite and at least 0, not {self.noise_multiplier}")
        if self.noise_multiplier > 0 and math.isinf(self.clip_norm):
            raise ValueError("noise protects nothing without a finite clip_norm")
