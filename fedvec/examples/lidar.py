"""Count the cars in a simulated LiDAR scan. `task.model` names `model`, and `task.data` names `data`."""

import numpy as np
import torch
from torch import Tensor, nn

from fedvec.arrays import Floats, Ints

POINTS = 64
MOST_CARS = 4
RANGE_M = 20.0
CAR_M = np.array([4.5, 1.8, 1.6])
RETURNS_PER_CAR = (11, 17)
RANGING_ERROR_M = 0.03


class Counter(nn.Module):
    """The same layer for each point, then their mean, so that the order of the points does not matter."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.point = nn.Sequential(nn.Linear(3, width), nn.Tanh())
        self.head = nn.Linear(width, MOST_CARS + 1)

    def forward(self, clouds_m: Tensor) -> Tensor:
        """[scans, points, 3] -> the logit of each count, [scans, MOST_CARS + 1]."""
        centred = (clouds_m - clouds_m.new_tensor([0, 0, 0.4])) / clouds_m.new_tensor([RANGE_M, RANGE_M, 0.5])
        return self.head(4 * torch.mean(self.point(centred), dim=1))


def model() -> nn.Module:
    return Counter()


def data() -> tuple[tuple[Floats, Ints], tuple[Floats, Ints]]:
    random = np.random.default_rng(0)
    return scans(4000, random), scans(1000, random)


def scans(count: int, random: np.random.Generator) -> tuple[Floats, Ints]:
    """Returns from flat ground and from the bodies of 0 to 4 cars. -> metres [count, POINTS, 3], [count]."""
    cars = random.integers(0, MOST_CARS + 1, count)
    returns = random.integers(*RETURNS_PER_CAR, (count, MOST_CARS)) * (np.arange(MOST_CARS) < cars[:, None])
    owner = (np.arange(POINTS)[:, None] >= returns.cumsum(axis=1)[:, None]).sum(axis=2)  # MOST_CARS: ground
    places_m = random.uniform(-RANGE_M, RANGE_M, (count, MOST_CARS + 1, 3)) * [1, 1, 0]
    on_body_m = random.uniform([-0.5, -0.5, 0.25], [0.5, 0.5, 1], (count, POINTS, 3)) * CAR_M
    on_car_m = np.take_along_axis(places_m, owner[..., None], axis=1) + on_body_m
    on_ground_m = random.uniform(-RANGE_M, RANGE_M, (count, POINTS, 3)) * [1, 1, 0]
    clouds_m = np.where(owner[..., None] < MOST_CARS, on_car_m, on_ground_m)
    clouds_m += random.normal(0, RANGING_ERROR_M, clouds_m.shape)
    order = random.random((count, POINTS, 1)).argsort(axis=1)
    return np.take_along_axis(clouds_m, order, axis=1).astype(np.float32), cars
