"""Which RSUs each vehicle is nearest to."""

import math

from fedvec.arrays import Ints, Record, Records
from fedvec.kernel import in_place_kernel
from fedvec.world.layout import Links
from fedvec.world.nodes import least
from fedvec.world.radio import apart_m2
from fedvec.world.records import NOBODY

_MOST_LEEWAY_M = 1000.0


@in_place_kernel
def associate(vehicles: Records, ids: Ints, nodes: Records, links: Links, district: int) -> int:
    """Walk each vehicle's RSU to the nearest. Returns how many now belong across a border.

    A vehicle changes district only once it has nothing left to send.
    """
    leaving = 0
    for car_id in ids:
        car = vehicles[car_id]
        x, y, way_x, way_y = car.x - car.placed_x, car.y - car.placed_y, car.leeway_x, car.leeway_y
        along = x * way_x + y * way_y
        if (abs(x * way_y - y * way_x) <= 1e-6 * along) & (along < way_x * way_x + way_y * way_y):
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
    own, home = nodes[car.rsu], links.district[car.rsu]
    adjacent = links.adjacent[links.first_adjacent[car.rsu] : links.first_adjacent[car.rsu + 1]]
    best, best_m2, second, second_m2 = car.rsu, apart_m2(car, own), NOBODY, math.inf
    for rsu in adjacent:
        distance_m2, at_home = apart_m2(car, nodes[rsu]), links.district[rsu] == home
        if at_home and rsu != car.rsu:
            second, second_m2 = least(second, second_m2, rsu, distance_m2)
        if at_home or car.uploads + car.holding == 0:
            best, best_m2 = least(best, best_m2, rsu, distance_m2)
    speed, leeway_m = math.sqrt(car.vx**2 + car.vy**2), _MOST_LEEWAY_M
    east, north = (car.vx / speed, car.vy / speed) if speed else (1.0, 0.0)
    for rsu in adjacent:
        leeway_m = min(leeway_m, _lead_m(car, east, north, own, nodes[rsu]))
        if links.district[rsu] == home and rsu != car.rsu:
            leeway_m = min(leeway_m, _lead_m(car, east, north, nodes[second], nodes[rsu]))
    car.second_rsu, car.placed_x, car.placed_y = second, car.x, car.y
    car.leeway_x, car.leeway_y = east * leeway_m, north * leeway_m
    return best


@in_place_kernel
def _lead_m(car: Record, east: float, north: float, leader: Record, rival: Record) -> float:
    """How far a vehicle can go in one direction before `rival` is nearer than `leader`."""
    lead_m2 = apart_m2(car, rival) - apart_m2(car, leader)
    closing_m = 2 * (east * (rival.x - leader.x) + north * (rival.y - leader.y))
    return 0.0 if lead_m2 < 0 else 0.999 * lead_m2 / closing_m if closing_m > 0 else math.inf
