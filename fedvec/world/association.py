"""Which RSUs each vehicle is nearest to."""

import math

from fedvec.arrays import Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.layout import Links
from fedvec.world.nodes import least
from fedvec.world.radio import apart_m2
from fedvec.world.records import NOBODY


@in_place_kernel
def associate(vehicles: Records, ids: Ints, nodes: Records, links: Links, district: int) -> int:
    """Walk each vehicle's RSU to the nearest. Returns how many now belong across a border.

    A vehicle changes district only once it has nothing left to send.
    """
    leaving = 0
    for car_id in ids:
        car = vehicles[car_id]
        if (car.x - car.placed_x) ** 2 + (car.y - car.placed_y) ** 2 < car.leeway_m**2:
            continue
        while True:
            nearest = _survey(car, nodes, links)
            if nearest == car.rsu or links.district[car.rsu] != district:
                break
            car.rsu = nearest
        leaving += links.district[car.rsu] != district
    return leaving


@in_place_kernel
def _survey(car: Record, nodes: Records, links: Links) -> int:
    """Note a vehicle's second RSU and its leeway. Returns the nearest RSU that it may change to or keep."""
    own_m2 = apart_m2(car, nodes[car.rsu])
    best, best_m2, second = car.rsu, own_m2, NOBODY
    second_m2 = third_m2 = rival_m2 = math.inf
    for at in range(links.first_adjacent[car.rsu], links.first_adjacent[car.rsu + 1]):
        rsu = links.adjacent[at]
        if rsu != car.rsu:
            distance_m2, at_home = apart_m2(car, nodes[rsu]), links.district[rsu] == links.district[car.rsu]
            rival_m2 = min(rival_m2, distance_m2)
            if at_home:
                third_m2 = min(third_m2, max(second_m2, distance_m2))
                second, second_m2 = least(second, second_m2, rsu, distance_m2)
            if at_home or car.uploads + car.holding == 0:
                best, best_m2 = least(best, best_m2, rsu, distance_m2)
    lead_m = math.sqrt(rival_m2) - math.sqrt(own_m2)
    if third_m2 < math.inf:
        lead_m = min(lead_m, math.sqrt(third_m2) - math.sqrt(second_m2))
    # A metre of driving changes the difference between two distances by two at most.
    car.second_rsu, car.placed_x, car.placed_y, car.leeway_m = second, car.x, car.y, max(lead_m / 2, 0.0)
    return best
