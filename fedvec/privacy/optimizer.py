"""Opacus's DP-SGD step for many agents at once."""

import torch
from opacus.optimizers import DPOptimizer

from fedvec.arrays import Ints
from fedvec.privacy.noise import Protection


class StackedDpOptimizer(DPOptimizer):
    """Clips per trip and adds noise per agent, for parameters that have a leading axis of agents.

    Each `grad_sample` is [agents, trips, ...]; the stock optimiser would take the agents for the samples.
    Opacus still orders the step (clip, noise, scale, update) and divides by the number of trips.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, protection: Protection) -> None:
        super().__init__(
            optimizer,
            noise_multiplier=protection.noise_multiplier,
            max_grad_norm=protection.clip_norm,
            expected_batch_size=1,
        )
        self._noise = protection.noise
        self._draw: tuple[Ints, int, int] | None = None

    def announce(self, agents: Ints, round: int, step: int, trips: int, divisor: float | None = None) -> None:
        """Name the next step, which picks its noise. `divisor` is public: by default, the trips per agent."""
        self._draw = (agents, round, step)
        self._trips, self.expected_batch_size = trips, divisor or trips

    def fill_unused(self) -> None:
        for parameter in self.params:
            if getattr(parameter, "grad_sample", None) is None:
                parameter.grad_sample = parameter.new_zeros(len(parameter), self._trips, *parameter.shape[1:])

    def clip_and_accumulate(self) -> None:
        """Sum each agent's trips, each clipped over all parameters together. A non-finite one is zero."""
        if self._draw is None:
            raise RuntimeError("announce() every step: a step that reused noise would not be private")
        shape = (len(self._draw[0]), self._trips)
        if any(sample.shape[:2] != shape for sample in self.grad_samples):
            raise ValueError(f"every per-trip gradient must start with the axes [agents, trips] = {shape}")
        samples = [sample.reshape(*shape, -1) for sample in self.grad_samples]
        norms = torch.stack([sample.norm(dim=2) for sample in samples], dim=2).norm(dim=2)
        factors = (self.max_grad_norm / (norms + 1e-6)).clamp(max=1.0)
        broken = ~norms.isfinite()
        if broken.any():
            factors[broken] = 0.0
            samples = [sample.masked_fill(broken[..., None], 0.0) for sample in samples]
        for parameter, sample in zip(self.params, samples, strict=True):
            parameter.summed_grad = torch.bmm(factors[:, None], sample).view_as(parameter)
            parameter.grad = parameter.summed_grad

    def add_noise(self) -> None:
        assert self._draw is not None
        draw, self._draw = self._draw, None
        if self.noise_multiplier == 0:
            return
        sizes = [parameter.shape[1:].numel() for parameter in self.params]
        normals = torch.from_numpy(self._noise.normals(*draw, sum(sizes)))
        sigma = self.noise_multiplier * self.max_grad_norm
        for parameter, share in zip(self.params, normals.split(sizes, dim=1), strict=True):
            parameter.grad.view_as(share).add_(share.to(parameter.device), alpha=sigma)
